format: 1
reference: true
axes:
  lr: {low: 1e-3, high: 2e-2, log: true}
  mixer_lr: {low: 5e-4, high: 1e-2, log: true}
  hidden: [64, 128, 200, 400]
  mixer_width: [1, 2, 4, 8]
  dropout: {low: 0.2, high: 0.8}
  steps: [1, 2, 3, 4, 5]
  smoothing: {low: 0.5, high: 3}
  ideal_weight: [0, 0.1, 0.2, 0.5]
  residual_share: [0, 0.25, 0.5, 0.75, 1]
