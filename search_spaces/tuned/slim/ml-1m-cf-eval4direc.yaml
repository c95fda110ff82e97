format: 1
model: slim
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
  l1: 1.0
  l2: 300.0
  neighbours: 1000
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 30
  seconds: 269.8
  validation: 0.21691
