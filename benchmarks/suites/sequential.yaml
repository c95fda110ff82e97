description: The sequential table of docs/results.md, on Beauty.
scenario: sequential
datasets: beauty
metric: recall@20
space: wide
trials: 30
compute_budget: 30m
models:
  - popularity
  - itemknn
  - ease
  - sasrec
  - stosa
  - t-diffrec
  - cadirec
  # At their authors' settings, an epoch of these three takes over half a minute on a CPU.
  - {model: bert4rec, set: {maskings: 1}, try: {lr: 3e-3, history: 20}}
  - {model: cddrec, set: {sampled_steps: 1}}
  - {model: diffurec, set: {hidden: 64, layers: 2, check_every: 1}, try: {lr: 3e-3, history: 20}}
  - diffuasr
