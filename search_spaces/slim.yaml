format: 1
axes: [l1, l2, neighbours]
grids:
  l1: [0.01, 0.1, 0.3, 1, 3, 10]
  l2: [1, 10, 30, 100, 300, 1000, 3000]
  neighbours: [20, 100, 300, 1000]
