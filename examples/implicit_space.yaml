axes:
  factors: [8, 16, 32, 64, 128]
  l2: {low: 0.1, high: 300.0, log: true}
  alpha: {low: 0.5, high: 20.0, log: true}
