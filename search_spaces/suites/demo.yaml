format: 1
description: Small models in all five scenarios, on synthetic data. Its scores say nothing about real data.
datasets: [demo]
trials: 3
seeds: 3
max_epochs: 20
patience: 3
groups:
  - scenario: cf
    models:
      - ease
      - {model: diffrec, set: {hidden: 64, steps: 5, batch_size: 50, lr: 0.003}}
  - scenario: sequential
    models:
      - ease
      - {model: t-diffrec, set: {hidden: 64, steps: 5, batch_size: 50, lr: 0.003}}
  - scenario: multimodal
    models:
      - itemknn
      - {model: diffmm, set: {hidden: 16, steps: 3, batch_size: 1024, lr: 0.02}}
  - scenario: poi
    models:
      - visit-count
      - {model: diff-poi, set: {hidden: 16, history: 10, layers: 1, radius: 0.3, dropout: 0, lr: 0.02}}
  - scenario: cross-domain
    models:
      - {model: emcdr, set: {hidden: 8, factor_lr: 0.05}}
      - {model: diffcdr, set: {hidden: 8, factor_lr: 0.05, lr: 0.003, batch_size: 400, inference_steps: 9}}
