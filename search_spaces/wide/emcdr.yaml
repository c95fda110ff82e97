format: 1
reference: true
axes:
  l2: [0, 1e-4, 1e-3, 1e-2, 0.1, 1]
  hidden: [10, 32, 64, 128, 256]
  factor_l2: [0.003, 0.01, 0.03, 0.1]
