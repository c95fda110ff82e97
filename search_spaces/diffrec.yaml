format: 1
axes: [lr, l2, hidden, schedule, steps, bottleneck]
grids:
  bottleneck: [0]  # the paper's grid is over one hidden layer, whatever the preset has

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  ml-1m: &ml-1m
    {lr: 1.0e-3, hidden: 600, bottleneck: 200, steps: 40, noise_scale: 5.0e-3, noise_min: 5.0e-3, noise_max: 0.01,
     check_every: 5}
  ml-1m_clean: *ml-1m
  yelp: {lr: 1.0e-5, steps: 5, noise_scale: 0.01, noise_min: 1.0e-3, noise_max: 0.01, check_every: 5}
