format: 1
axes: [alpha, beta, neighbours]
grids:
  alpha: [0, 0.2, 0.4, 0.6, 0.8, 1, 1.25, 1.5]
  beta: [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1]
  neighbours: [20, 50, 100, 200, 500, 1000, 2000]
