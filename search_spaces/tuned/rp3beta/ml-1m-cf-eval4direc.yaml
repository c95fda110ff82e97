format: 1
model: rp3beta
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
  alpha: 0.34838363862651095
  beta: 0.6868570128839148
  neighbours: null
  normalise: false
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 30
  seconds: 30.2
  validation: 0.20794
