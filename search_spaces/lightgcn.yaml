format: 1
axes: [lr, l2, hidden, layers]
grids:
  l2: [0, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2]  # the paper's, and the rest of the range that LightGCN's authors search
  layers: [1, 2, 3, 4]
