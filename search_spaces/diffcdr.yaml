format: 1
axes: [lr, l2, hidden, schedule, steps, task_weight, factor_l2]
grids:
  task_weight: [0.1, 1, 8]  # the authors search from 0.01 to 8
  factor_l2: [0.01, 0.03, 0.06]  # as for ptupcdr and emcdr

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  book-video: {batch_size: 512}
