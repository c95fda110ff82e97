format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [10, 32, 64, 128, 256]
  factor_l2: [0.003, 0.01, 0.03, 0.1]
  activation: [identity, silu]
  task_weight: {low: 0.01, high: 8, log: true}
  guidance_scale: {low: 0.05, high: 5, log: true}
