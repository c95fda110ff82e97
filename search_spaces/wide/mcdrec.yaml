format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  l2: [0, 1e-3, 0.01, 0.1, 1]
  dropout: [0.1, 0.3, 0.5, 0.7]
  denoised_share: {low: 0.05, high: 1}
  match_weight: {low: 0.05, high: 0.8}
  diffusion_weight: {low: 0.1, high: 2, log: true}
  steps: [2, 5, 10, 20, 50]
