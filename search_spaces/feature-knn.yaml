format: 1
axes: [neighbours, centre, normalise]
grids:
  neighbours: [10, 20, 50, 100, 200, 500, 1000]
  centre: [false, true]
  normalise: [false, true]
