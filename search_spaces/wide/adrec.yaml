format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [64, 128, 256]
  layers: [1, 2]
  dropout: {low: 0.1, high: 0.5}
  item_dropout: [0.1, 0.3, 0.5]
  mixing: [0, 1e-4, 1e-3, 1e-2]
  inference_steps: [1, 2, 5, null]
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}
