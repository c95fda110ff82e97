format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  l2: [0, 1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
  hidden: [128, 256, 600, 1000]
  latent: [32, 64, 128, 200, 512, 1000]
  dropout: {low: 0, high: 0.8}
  kl_cap: {low: 0, high: 0.6}
  anneal_updates: {low: 200, high: 200000, log: true}
