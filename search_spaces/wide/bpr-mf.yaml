format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 0.1, log: true}
  l2: {low: 1e-5, high: 0.1, log: true}
  hidden: [32, 64, 128, 256, 512]
