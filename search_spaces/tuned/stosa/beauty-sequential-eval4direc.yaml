format: 1
model: stosa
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
  lr: 0.001
  weight_decay: 0.0
  batch_size: 256
  check_every: 1
  l2: 0.0
  hidden: 64
  history: 100
  layers: 1
  heads: 4
  dropout: 0.3
  attention_dropout: 0.0
  margin_weight: 0.005
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 10
  seconds: 1803.3
  validation: 0.13684
caveat: "It is hardly tuned: it learns slowly, and none of nine other trials passed its authors' settings."
