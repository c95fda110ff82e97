format: 1
reference: true
axes:
  neighbours: {low: 5, high: 2000, log: true}
  centre: [false, true]
  normalise: [false, true]
