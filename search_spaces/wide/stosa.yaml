format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 128, 256]
  history: [10, 20, 30, 50, 100, 200]
  dropout: {low: 0, high: 0.8}
  layers: [1, 2, 3]
  heads: [1, 2, 4, 8]
  margin_weight: {low: 5e-4, high: 0.1, log: true}
