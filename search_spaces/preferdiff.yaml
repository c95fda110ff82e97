format: 1
axes: [lr, l2, hidden, history, positive_weight, guidance_scale]
grids:
  hidden: [1024, 1536, 3072]  # as for dreamrec
  positive_weight: [0.2, 0.4, 0.6, 0.8]
  guidance_scale: [0, 2, 4, 6, 8]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  sports: {positive_weight: 0.4, guidance_scale: 2}
  beauty: {positive_weight: 0.4, guidance_scale: 8}
  toys: {positive_weight: 0.6, guidance_scale: 6}
