axes: {lr: [1e-3, 3e-3], steps: [2, 5, 10], reconstruction_weight: [0.1, 0.5]}
