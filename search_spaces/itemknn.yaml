format: 1
axes: [neighbours, shrink, normalise]
grids:
  neighbours: [10, 20, 50, 100, 200, 500, 1000]
  shrink: [0, 10, 30, 100, 300, 1000]
  normalise: [false, true]
