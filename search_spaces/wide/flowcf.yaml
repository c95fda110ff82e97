format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [64, 128, 300, 600]
  layers: [1, 2]
  batch_size: [128, 512, 4096]
  dropout: {low: 0, high: 0.7}
  steps: [2, 3, 5, 9, 20, 50]
  last_steps: [1, 2, 3, 4]
constraints:
  - last_steps <= steps
