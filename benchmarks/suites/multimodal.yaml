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
  # At its authors' settings, an epoch takes over five minutes on a CPU. `refreshed_share` is an approximation.
  - {model: mcdrec, set: {refreshed_share: 0.2, batch_size: 2048, steps: 5}, try: {lr: 5e-3}}
