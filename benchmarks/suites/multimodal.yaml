description: The multimodal table of docs/results.md, on TikTok.
scenario: multimodal
datasets: tiktok
metric: recall@20
space: wide
trials: 30
compute_budget: 30m
models:
  - popularity
  - ease
  - rp3beta
  - diffmm
  - bm3
  - lightgcn
  - freedom
  - ccdrec
  - {model: mcdrec, set: {refreshed_share: 0.2}}
