format: 1
axes: [hidden, alpha, l2]
grids:
  hidden: [16, 32, 64, 128, 256]
  alpha: [0.3, 1, 3, 10, 40, 100]
  l2: [0.1, 1, 3, 10, 30, 100, 300]
