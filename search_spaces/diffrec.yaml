format: 1
axes: [lr, l2, hidden, schedule, steps, bottleneck, inference_steps]
grids:
  bottleneck: [0]  # the paper's grid is over one hidden layer, whatever the preset has
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  ml-1m: &ml-1m
    {lr: 1.0e-3, hidden: 600, bottleneck: 200, steps: 40, noise_scale: 5.0e-3, noise_min: 5.0e-3, noise_max: 0.01,
     check_every: 5}
  ml-1m_clean: *ml-1m
  yelp: {lr: 1.0e-5, steps: 5, noise_scale: 0.01, noise_min: 1.0e-3, noise_max: 0.01, check_every: 5}
