format: 1
reference: true
axes:
  lr: {low: 5e-5, high: 1e-2, log: true}
  hidden: [1024, 1536, 3072]
  history: [5, 10, 20, 50]
  dropout: {low: 0, high: 0.5}
  positive_weight: {low: 0.1, high: 0.9}
  preference: [batch, row]
  guidance_scale: [0, 2, 4, 6, 8]
