format: 1
model: lightgcn
fingerprint: 9609cc7f3679b1ec
rules:
  metric: recall@20
  max_epochs: 1000
  patience: 20
  time_limit: null
  hide_seen: true
  precision: float32
  compile: false
config:
  lr: 0.0020266424752138894
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  l2: 0.009080585947883522
  hidden: 256
  layers: 4
  initial_deviation: 0.1
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 28
  seconds: 1801.5
  validation: 0.11065
