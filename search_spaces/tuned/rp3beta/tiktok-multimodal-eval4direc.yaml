format: 1
model: rp3beta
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
  alpha: 0.7360896697993748
  beta: 0.07555828279501112
  neighbours: 1000
  normalise: false
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 30
  seconds: 69.1
  validation: 0.0944
