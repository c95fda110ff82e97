axes: {lr: [5e-3, 1e-2], hidden: [64, 128], l2: [3e-3, 1e-2, 3e-2]}
