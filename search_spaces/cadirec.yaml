format: 1
axes: [lr, l2, hidden, history, schedule, steps]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  ml-1m: {history: 200, dropout: 0.1, denoiser_layers: 1, rounding_weight: 0.1}
