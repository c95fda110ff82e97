axes: {lr: {low: 1e-3, high: 1e-1, log: true}}
