description: The small sweeps behind the cross-domain table of docs/measurements.md. All three transfers get the same factors.
scenario: cross-domain
datasets: [cdr-douban, cdr-amazon-clothing-sports]
metric: recall@20
trials: 4
seeds: 3
sampler: grid
pruner: none
max_epochs: 40
patience: 3
models:
  - popularity
  - {model: emcdr, space: emcdr.yaml, set: {hidden: 64}}
  - {model: ptupcdr, space: ptupcdr.yaml, set: {hidden: 64, batch_size: 2048}}
  - {model: diffcdr, space: diffcdr.yaml, set: {hidden: 64, batch_size: 2048}}
