format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  denoised_share: {low: 0.1, high: 0.8}
  diffusion_weight: {low: 0.5, high: 2}
  hard_weight: {low: 0.5, high: 0.9}
  keep_rate: {low: 0.2, high: 1}
  image_weight: {low: 0.1, high: 0.5}
  steps: [2, 5, 10, 20, 50, 100]
