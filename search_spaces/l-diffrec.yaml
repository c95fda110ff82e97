format: 1
axes: [lr, l2, hidden, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  yelp: {lr: 5.0e-4, denoiser_lr: 1.0e-4, steps: 5, noise_scale: 0.01, noise_max: 0.01}
  amazon-book:
    {lr: 5.0e-4, denoiser_lr: 1.0e-4, diffusion_weight: 0.05, steps: 5, noise_scale: 0.5, noise_min: 1.0e-3,
     noise_max: 5.0e-3}
