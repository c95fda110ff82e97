format: 1
axes: [lr, l2, hidden, schedule, steps]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  sports: {pool_epochs: 10, curriculum_end: 75}
