format: 1
reference: true
axes:
  rank: {low: 16, high: 512, log: true}
  ideal_weight: [0, 0.1, 0.2, 0.3, 0.5, 1]
  sharpening: [0, 0.6, 1.2, 1.8, 2.2, 2.5, 3]
  solver: [euler, runge-kutta]
  average: [false, true]
