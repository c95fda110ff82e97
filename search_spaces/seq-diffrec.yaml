format: 1
axes: [lr, l2, hidden, history, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5]  # each is taken `draws` times
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}

# Not the authors', whose settings are unknown: the history that other models have on this dataset.
presets:
  ml-1m: {history: 200}
