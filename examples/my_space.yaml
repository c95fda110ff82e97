reference: true  # trial 0 is the config's defaults
axes:
  lr: {low: 1e-3, high: 1e-2, log: true}
  hidden: [32, 64, 128]
  dropout: [0.3, 0.5, 0.7]
  steps: [2, 5, 10]
  inference_steps: [1, 2, 5]
constraints:
  - inference_steps <= steps
