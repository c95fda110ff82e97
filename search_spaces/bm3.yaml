format: 1
axes: [lr, l2, hidden, layers, dropout]
grids:  # the authors' own grid, added to the paper's
  l2: [0, 1.0e-5, 1.0e-4, 0.01, 0.1]
  layers: [1, 2]
  dropout: [0.3, 0.5]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  baby: {dropout: 0.5}
  sports: {dropout: 0.5, l2: 0.01}
