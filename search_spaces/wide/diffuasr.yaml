format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 128, 256]
  history: [10, 20, 30, 50, 100, 199]
  dropout: {low: 0, high: 0.8}
  loss: [cross-entropy, pair]
  mask_rate: {low: 0.1, high: 0.8}
  invented: [2, 5, 10]
  guidance_scale: {low: 0, high: 3}
