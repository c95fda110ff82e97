format: 1
axes: [lr, l2, hidden, factor_l2]
grids:
  factor_l2: [0.01, 0.03, 0.06]  # as for diffcdr and emcdr

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  book-video: {batch_size: 512}
  book-music: {batch_size: 512}
