description: The models of the studies in docs/measurements.md. DiffRec's space is narrow, to suit a CPU.
scenario: cf
datasets: ml-1m
metric: recall@20
trials: 10
seeds: 5
sampler: tpe
pruner: asha
grace: 5
max_epochs: 60
patience: 5
models:
  - ease
  - {model: diffrec, space: diffrec.yaml, set: {bottleneck: 0, batch_size: 200, check_every: 1}}
