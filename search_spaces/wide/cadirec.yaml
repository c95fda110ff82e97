format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 128, 256]
  history: [10, 20, 30, 50, 100, 200]
  dropout: {low: 0, high: 0.8}
  contrast_weight: {low: 0.01, high: 1, log: true}
  rounding_weight: {low: 0.01, high: 1, log: true}
  selection_rate: {low: 0.05, high: 0.4}
