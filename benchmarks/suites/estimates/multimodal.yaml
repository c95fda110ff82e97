description: Multimodal recommendation, under a compute budget.
datasets: tiktok
scenario: multimodal
compute_budget: 30s
seeds: 2
models:
  - feature-knn
  - {model: freedom, set: {hidden: 16, batch_size: 16384, lr: 0.02}}
