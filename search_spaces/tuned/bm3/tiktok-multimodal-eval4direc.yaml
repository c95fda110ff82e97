format: 1
model: bm3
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
  lr: 0.002375969119582565
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  l2: 0.01
  hidden: 64
  layers: 2
  dropout: 0.5
  contrast_weight: 2.7765780836380496
  train_features: true
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 30
  seconds: 1130.5
  validation: 0.09295
