format: 1
axes: [lr, l2, hidden, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}

# The authors' settings with LightGCN, where they differ from the config's defaults, less their steps beyond T.
presets:
  ml-1m: &ml-1m
    {layers: 2, denoiser_width: 1100, activation: relu, steps: 50, noise_scale: 0.01, noise_min: 1.0e-4,
     noise_max: 1.0e-3, confidence_power: 0}
  ml-1m_clean: *ml-1m
  yelp:
    {denoiser_width: 1000, activation: relu, steps: 30, noise_scale: 1.0e-4, noise_min: 1.0e-4,
     reconstruction_weight: 0.3, confidence_power: 0.8}
