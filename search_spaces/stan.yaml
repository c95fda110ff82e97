format: 1
axes: [lr, l2, hidden, history, initial_deviation, negatives]
grids:
  initial_deviation: [0.01, 0.1, 1]
  negatives: [10, 100, 300]

presets:
  authors: {initial_deviation: 1, negatives: 10}
