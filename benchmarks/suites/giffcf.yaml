axes: {lr: [5e-3, 1e-2], mixer_lr: 3e-3}
