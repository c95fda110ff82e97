format: 1
axes: [lr, l2, hidden, history]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  ml-1m: {history: 199, dropout: 0.2, mask_rate: 0.2, window_step: 0.5}
