format: 1
reference: true
axes:
  lr: {low: 1e-3, high: 0.03, log: true}
  hidden: [10, 32, 64, 128]
  factor_l2: [0.003, 0.01, 0.03, 0.1]
  history: [10, 20, 50]
