# The model's defaults were chosen on this data's validation rows, from about fifteen runs.
format: 1
model: giffcf
fingerprint: 54fc228b2e6340b7
rules:
  metric: recall@20
  max_epochs: 1000
  patience: 4
  time_limit: null
  hide_seen: true
  precision: float32
  compile: false
config:
  lr: 0.005
  weight_decay: 0.0
  batch_size: 100
  check_every: 10
  diffusion: true
  mixer_lr: 0.003
  l2: 0.0
  hidden: 200
  mixer_width: 2
  mixer_signs: sharpening
  dropout: 0.5
  steps: 3
  inference_steps: null
  smoothing: 1.5
  residual_share: 1.0
  ideal_weight: 0.0
  rank: 200
model_version: 1
dataset: ml-1m_clean
scenario: cf
protocol: standard
label: ml-1m_clean (cf, given split 71:19:10)
search:
  trials: 1
  seconds: 115.5
  validation: 0.12047
caveat: It has the model's defaults and a patience of four checks, and comes from no search.
