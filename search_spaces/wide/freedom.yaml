format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  layers: [1, 2, 3, 4, 5]
  keep_rate: {low: 0.1, high: 1}
  image_weight: {low: 0, high: 1}
  neighbours: [2, 5, 10, 20]
  feature_weight: [0, 1e-5, 1e-4, 1e-3, 1e-2, 0.1]
