format: 1
description: The sweep of harness.check. Its trials last long enough for a second worker to join them.
datasets: demo
scenario: cf
trials: 8
seeds: 2
pruner: none
max_epochs: 40
patience: 40
models:
  - {model: diffrec, set: {hidden: 32, steps: 5, batch_size: 25}}
