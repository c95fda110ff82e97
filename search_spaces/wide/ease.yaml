format: 1
reference: true
axes:
  l2: {low: 1, high: 1e7, log: true}
