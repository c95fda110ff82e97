format: 1
axes: [lr, l2, hidden]
grids:
  # The paper's grid stops at 1e-4, which leaves this baseline too little regularisation to be a fair one.
  l2: [0, 1.0e-5, 1.0e-4, 1.0e-3, 1.0e-2, 1.0e-1]
