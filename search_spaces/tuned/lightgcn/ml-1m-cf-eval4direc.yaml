format: 1
model: lightgcn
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
  lr: 0.002506028286956075
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  l2: 2.9668937686129008e-05
  hidden: 256
  layers: 4
  initial_deviation: 0.1
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 17
  seconds: 1802.7
  validation: 0.19785
