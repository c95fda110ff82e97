format: 1
axes: [lr, l2, hidden, keep_rate, feature_weight]
grids:  # the authors' own grid, added to the paper's
  keep_rate: [0.1, 0.2]
  feature_weight: [0, 1.0e-5, 1.0e-4, 1.0e-3]
