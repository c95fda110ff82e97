format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 128, 256]
  history: [10, 20, 30, 50, 100, 200]
  dropout: {low: 0, high: 0.7}
  contrast_weight: {low: 0.1, high: 1}
  temperature: {low: 0.1, high: 1}
  steps: [10, 20, 25, 30, 50]
  last_beta: {low: 5e-4, high: 0.08, log: true}
