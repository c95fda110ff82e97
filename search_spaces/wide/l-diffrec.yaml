format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  denoiser_lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [100, 300, 600]
  row_dropout: {low: 0, high: 0.7}
  dropout: {low: 0, high: 0.5}
  diffusion_weight: {low: 0.005, high: 0.1, log: true}
  steps: [2, 5, 10, 40]
  noise_scale: {low: 1e-3, high: 0.5, log: true}
  inference_steps: [1, 2, 5, null]
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}
