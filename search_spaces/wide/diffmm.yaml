format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  l2: {low: 1e-6, high: 1e-2, log: true}
  contrast: [main, pairs]
  contrast_weight: {low: 1e-3, high: 0.3, log: true}
  temperature: {low: 0.1, high: 1}
  injection_weight: {low: 0.01, high: 0.5, log: true}
  residual_weight: {low: 0, high: 1}
  keep_rate: [0.25, 0.5, 0.75, 1]
  projection: [affine, leaky-relu]
  picks: [1, 2, 5, 10]
  steps: [2, 3, 5, 10]
