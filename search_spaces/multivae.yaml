format: 1
axes: [lr, hidden, latent, dropout, kl_cap, anneal_updates]
grids:
  lr: [1.0e-4, 5.0e-4, 1.0e-3, 3.0e-3]
  hidden: [128, 256, 600, 1000]
  latent: [32, 64, 200]
  dropout: [0.1, 0.3, 0.5, 0.7]
  kl_cap: [0.05, 0.1, 0.2, 0.5, 1]
  anneal_updates: [200, 2000, 20000, 200000]  # the authors' 200,000 is sized for datasets of 100,000 users and more
