description: The suite behind docs/measurements.md. Its spaces have higher learning rates than the paper's, to suit a CPU.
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
  - itemknn
  - {model: bpr-mf, space: bpr-mf.yaml, set: {batch_size: 4096}}
  - {model: lightgcn, space: lightgcn.yaml, set: {batch_size: 8192}}
  - {model: ddrm, space: ddrm.yaml, set: {backbone_lr: 0.01, l2: 1e-3, denoiser_width: 300}}
