format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 128, 256]
  history: [10, 20, 30, 49, 100, 199]
  dropout: {low: 0, high: 0.8}
  layers: [1, 2, 3]
  mask_rate: {low: 0.1, high: 0.8}
