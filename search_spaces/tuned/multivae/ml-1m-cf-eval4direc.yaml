format: 1
model: multivae
fingerprint: d2000aefce14d50c
rules:
  metric: recall@20
  max_epochs: 1000
  patience: 20
  time_limit: null
  hide_seen: true
  precision: float32
  compile: false
config:
  lr: 0.0006761150390370987
  weight_decay: 0.0
  batch_size: 500
  check_every: 1
  l2: 0.0001
  hidden: 600
  latent: 512
  dropout: 0.3635825552114126
  kl_cap: 0.26040794986434823
  anneal_updates: 301
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 23
  seconds: 1800.8
  validation: 0.20324
