format: 1
axes: [lr, l2, hidden, steps, batch_size]
grids:
  steps: [2, 3, 5, 9, 20, 50]
  batch_size: [128, 512, 4096]  # the authors' 4,096 users make only two updates in an epoch of ML-1M
