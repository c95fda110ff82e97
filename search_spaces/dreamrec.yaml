format: 1
axes: [lr, l2, hidden, history, schedule, steps, guidance_scale]
grids:
  guidance_scale: [0, 1, 2, 4, 8]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  kuairec: {steps: 2000, schedule: unscaled-cosine, lr: 5.0e-5}
  zhihu: {schedule: unscaled-linear, lr: 0.01, guidance_scale: 4}
