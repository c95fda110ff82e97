format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [100, 200, 300, 400, 600]
  beta: {low: 1e-5, high: 0.3, log: true}
