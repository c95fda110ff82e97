format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  l2: [0, 1e-3, 0.01, 0.1, 1]
  layers: [1, 2, 3, 4]
  dropout: [0.1, 0.3, 0.5, 0.7]
  contrast_weight: {low: 0.5, high: 4, log: true}
