format: 1
axes: [lr, mixer_lr, l2, hidden, steps, smoothing, ideal_weight, residual_share]
grids:  # its process is no Gaussian one, so the paper's schedules and steps do not apply
  lr: [1.0e-3, 5.0e-3, 1.0e-2]
  mixer_lr: [1.0e-3, 3.0e-3]
  steps: [1, 2, 3, 4, 5]
  smoothing: [0.5, 1, 1.5, 2, 3]
  ideal_weight: [0, 0.1, 0.2, 0.5]
  residual_share: [0, 0.25, 0.5, 0.75, 1]

# The authors' settings, and those for each dataset, where they differ from the config's defaults.
presets:
  authors: {lr: 1.0e-3, mixer_lr: 1.0e-3, mixer_signs: random}
  yelp: {ideal_weight: 0.2, check_every: 5}
  amazon-book: {residual_share: 1}
