format: 1
model: sasrec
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
  lr: 0.002506028286956075
  weight_decay: 0.0
  batch_size: 128
  check_every: 1
  l2: 0.0
  hidden: 64
  history: 200
  layers: 3
  heads: 2
  dropout: 0.6807679730070552
  attention_dropout: null
  loss: cross-entropy
  network: authors
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 7
  seconds: 1803.3
  validation: 0.15592
