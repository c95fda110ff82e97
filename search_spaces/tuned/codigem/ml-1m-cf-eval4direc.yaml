format: 1
model: codigem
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
  lr: 0.001
  weight_decay: 0.0
  batch_size: 200
  check_every: 1
  steps: 3
  schedule: constant-beta
  noise: gaussian
  diffusion: true
  l2: 0.0
  hidden: 200
  beta: 0.0001
  scoring: decoder
  train_unused: false
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 30
  seconds: 1203.4
  validation: 0.19763
