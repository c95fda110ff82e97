format: 1
model: ials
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
  hidden: 64
  alpha: 16.675864442874456
  l2: 106.49340386628411
  l2_exponent: 0.0
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 12
  seconds: 1814.1
  validation: 0.20983
