axes: {lr: [1e-2, 3e-2], layers: [1, 2], l2: [3e-4, 1e-3, 3e-3]}
