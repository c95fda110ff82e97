format: 1
model: itemknn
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
  neighbours: 20
  shrink: 0.0
  normalise: true
  similarity: cosine
  asymmetry: 0.5
  weighting: binary
  tversky_a: 1.0
  tversky_b: 1.0
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 30
  seconds: 20.0
  validation: 0.19251
