format: 1
reference: true
axes:
  l1: {low: 1e-3, high: 30, log: true}
  l2: {low: 0.1, high: 1e4, log: true}
  neighbours: {low: 5, high: 5000, log: true}
