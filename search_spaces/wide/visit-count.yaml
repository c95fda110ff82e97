format: 1
reference: true
axes:
  history: [10, 20, 30, 50, 100, 200, null]
