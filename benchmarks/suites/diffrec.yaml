axes: {lr: [5e-4, 1e-3, 2e-3], hidden: [64, 128], steps: [2, 5], l2: [0.01, 0.1], dropout: [0.3, 0.5]}
