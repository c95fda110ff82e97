format: 1
model: bpr-mf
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
  lr: 0.0016852913532598526
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  l2: 0.009025628211716203
  hidden: 256
  initial_deviation: 0.01
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 30
  seconds: 1003.1
  validation: 0.19769
