format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [64, 128, 256]
  history: [20, 30, 50, 100, 200]
  dropout: {low: 0.1, high: 0.7}
  layers: [1, 2, 3]
  heads: [1, 2]
  network: [bert, authors]
