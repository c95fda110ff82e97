format: 1
reference: true
axes:
  lr: {low: 5e-5, high: 1e-2, log: true}
  hidden: [1024, 1536, 3072]
  history: [5, 10, 20, 50]
  dropout: {low: 0, high: 0.5}
  steps: [50, 200, 500, 2000]
  schedule: [exponential-beta, unscaled-cosine, unscaled-linear]
  guidance_scale: [0, 1, 2, 4, 8]
