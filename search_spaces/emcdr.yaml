format: 1
axes: [l2, hidden, factor_l2]
grids:
  l2: [0, 1.0e-4, 1.0e-3, 1.0e-2, 1.0e-1]  # a ridge penalty, on which the paper's grid has next to no effect
  factor_l2: [0.01, 0.03, 0.06]  # as for diffcdr and ptupcdr
