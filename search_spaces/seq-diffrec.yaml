format: 1
axes: [lr, l2, hidden, history, schedule, steps]

# Not the authors', whose settings are unknown: the history that other models have on this dataset.
presets:
  ml-1m: {history: 200}
