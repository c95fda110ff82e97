format: 1
axes: [lr, l2, hidden, history, schedule, steps]
