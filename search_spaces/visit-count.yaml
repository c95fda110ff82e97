format: 1
axes: [history]
grids:
  history: [10, 20, 30, 50, 100, 200, null]  # the paper's grid, and the whole history
