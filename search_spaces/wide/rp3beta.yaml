format: 1
reference: true
axes:
  alpha: {low: 0, high: 2}
  beta: {low: 0, high: 2}
  neighbours: [5, 10, 20, 50, 100, 200, 500, 1000, null]
  normalise: {values: [false, true], when: neighbours != null}
