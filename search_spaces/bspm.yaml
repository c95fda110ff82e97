format: 1
axes: [rank, ideal_weight, sharpening]
grids:
  rank: [16, 32, 64, 128, 256, 512]
  ideal_weight: [0, 0.1, 0.2, 0.3, 0.5, 1]
  sharpening: [0, 0.5, 1, 1.5, 2, 2.5]

presets:
  gf-cf: {rank: 256, ideal_weight: 0.3, sharpening: 0}
  # The authors' settings, where they differ from the config's defaults. Neither dataset is in the catalogue.
  yelp2018: {rank: 384, ideal_weight: 0.3, sharpening: 1.2, solver: euler, average: true}
  amazon-book: {ideal_weight: 0, sharpening: 2.2, sharpening_steps: 2}
