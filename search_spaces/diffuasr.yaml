format: 1
axes: [lr, l2, hidden, history, schedule, steps]
grids:
  steps: [50, 100, 200, 500, 1000]  # the authors' last beta is 20 / steps

presets:
  authors: {generator_width: 8, prediction: noise}
