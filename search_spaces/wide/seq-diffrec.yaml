format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 128, 256]
  history: [10, 20, 30, 50, 100, 200]
  dropout: {low: 0, high: 0.8}
  layers: [1, 2]
  item_scale: {low: 0.1, high: 1, log: true}
  steps: [100, 200, 500, 1000]
  inference_steps: [1, 2, 5]
  draws: [1, 4, 10]
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}
