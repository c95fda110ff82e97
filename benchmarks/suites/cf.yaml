description: The collaborative table of docs/results.md, on ML-1M.
scenario: cf
datasets: ml-1m
metric: recall@20
space: wide
trials: 30
compute_budget: 30m
models:
  - popularity
  - ease
  - rp3beta
  - itemknn
  - diffrec
  - lightgcn
  - codigem
  - bpr-mf
  - multivae
  - ials
  - slim
  - ddrm
  # An epoch at its authors' width takes two minutes on a CPU.
  - {model: cf-diff, set: {hidden: 128, check_every: 1}, try: {lr: 1e-3, steps: 2}}
