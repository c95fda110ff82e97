format: 1
axes: [lr, l2, hidden, history, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  yelp: {lr: 1.0e-5, steps: 5, noise_scale: 5.0e-3, noise_min: 1.0e-3, noise_max: 0.01, oldest_weight: 0.5,
         check_every: 5}
