format: 1
axes: [lr, l2, hidden, history, schedule, steps]
grids:
  steps: [2, 3, 5, 10, 20, 50]  # every batch visits every step

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  toys: {steps: 25}
