format: 1
model: freedom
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
  lr: 0.005889816300813987
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  l2: 0.0
  hidden: 64
  layers: 3
  keep_rate: 0.7833993388955975
  neighbours: 5
  image_weight: 0.023679924676782482
  feature_weight: 0.001
  train_features: true
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 30
  seconds: 1179.6
  validation: 0.10272
