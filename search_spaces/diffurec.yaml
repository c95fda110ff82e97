format: 1
axes: [lr, l2, hidden, history, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}

# The authors' settings for each dataset, where they differ from the config's defaults.
# They wait 100 epochs for an improvement, as 20 checks do at one every 5 epochs.
presets:
  beauty: {check_every: 5}
  toys: {check_every: 5}
  ml-1m: {history: 200, check_every: 5}
