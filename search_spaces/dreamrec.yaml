format: 1
axes: [lr, l2, hidden, history, schedule, steps, guidance_scale]
grids:
  hidden: [1024, 1536, 3072]  # at the paper's widths it can learn less than popularity
  guidance_scale: [0, 1, 2, 4, 8]

# The authors' settings, and those for each dataset, where they differ from the config's defaults.
presets:
  authors: {hidden: 64, lr: 1.0e-3}
  kuairec: {hidden: 64, steps: 2000, schedule: unscaled-cosine, lr: 5.0e-5}
  zhihu: {hidden: 64, schedule: unscaled-linear, lr: 0.01, guidance_scale: 4}
