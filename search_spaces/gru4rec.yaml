format: 1
axes: [lr, l2, hidden, history]

# The best settings on validation in Time to Split, where they differ from the config's defaults.
presets:
  ml-1m: {hidden: 512}
