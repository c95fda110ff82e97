format: 1
model: bert4rec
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
  lr: 0.003
  weight_decay: 0.01
  batch_size: 256
  check_every: 1
  l2: 0.0
  hidden: 64
  history: 20
  layers: 2
  heads: 2
  dropout: 0.5
  attention_dropout: 0.2
  mask_rate: 0.6
  maskings: 1
  window_step: 0.1
  warmup_updates: 100
  total_updates: 400000
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 5
  seconds: 1823.0
  validation: 0.1179
caveat: To suit a CPU it masks each window once an epoch, where its authors do so ten times.
