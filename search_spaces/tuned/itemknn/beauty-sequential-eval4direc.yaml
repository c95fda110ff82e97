format: 1
model: itemknn
fingerprint: 1ba8916fa3cd2a9b
rules:
  metric: recall@20
  max_epochs: 1000
  patience: 20
  time_limit: null
  hide_seen: true
  precision: float32
  compile: false
config:
  neighbours: 38
  shrink: 300.0
  normalise: true
  similarity: jaccard
  asymmetry: 0.5
  weighting: binary
  tversky_a: 1.0
  tversky_b: 1.0
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 30
  seconds: 74.0
  validation: 0.11936
