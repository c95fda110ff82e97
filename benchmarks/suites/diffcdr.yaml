axes: {lr: [1e-3, 3e-3], task_weight: [1, 8]}
