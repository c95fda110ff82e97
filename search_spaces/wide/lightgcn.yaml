format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  l2: {low: 1e-5, high: 0.1, log: true}
  hidden: [32, 64, 128, 256, 512]
  layers: [1, 2, 3, 4, 5, 6]
