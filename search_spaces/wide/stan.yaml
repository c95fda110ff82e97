format: 1
reference: true
axes:
  lr: {low: 1e-3, high: 0.03, log: true}
  hidden: [32, 50, 64, 128]
  history: [20, 30, 50, 100]
  initial_deviation: {low: 0.01, high: 1, log: true}
  negatives: {low: 10, high: 300, log: true}
