format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [64, 128, 256, 512, 650]
  hops: [2, 3]
  hop_weight: {low: 0, high: 2}
  steps: [2, 5, 10, 20]
  noise_scale: {low: 1e-3, high: 0.1, log: true}
  inference_steps: [1, 2, 5, null]
  start_step: [0, 1, 2]
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}
