format: 1
reference: true
axes:
  lr: {low: 1e-5, high: 1e-2, log: true}
  l2: [0, 0.01, 0.03, 0.1, 0.3, 1]
  hidden: [64, 128, 256, 600, 1000]
  bottleneck: [0, 200]
  dropout: {low: 0, high: 0.8}
  steps: [2, 5, 10, 20, 40, 100]
  noise_scale: {low: 1e-5, high: 0.5, log: true}
  inference_steps: [1, 2, 5, null]
  start_step: [0, 1, 2]
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}
