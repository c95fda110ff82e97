format: 1
model: diffrec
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
  lr: 0.00013791200759578535
  weight_decay: 0.0
  batch_size: 400
  check_every: 5
  steps: 20
  schedule: linear-variance
  noise: gaussian
  inference_steps: 1
  sampler: deterministic
  noise_scale: 0.00017939072566382414
  noise_min: 0.005
  noise_max: 0.01
  first_beta: 1.0e-05
  diffusion: true
  l2: 0.01
  prediction: x0
  start_step: 0
  hidden: 600
  bottleneck: 0
  dropout: 0.11331300262388679
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 14
  seconds: 1800.2
  validation: 0.2098
