format: 1
model: ddrm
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
  lr: 0.001
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  steps: 50
  schedule: linear-variance
  noise: gaussian
  inference_steps: 1
  sampler: deterministic
  noise_scale: 0.01
  noise_min: 0.0001
  noise_max: 0.001
  first_beta: 1.0e-05
  diffusion: true
  hidden: 64
  layers: 2
  l2: 0.0001
  backbone_lr: 0.001
  denoiser_width: 1100
  bottleneck: 200
  activation: relu
  dropout: 0.5
  reconstruction_weight: 0.1
  confidence_power: 0.0
  extra_steps: 0
model_version: 1
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 3
  seconds: 1802.4
  validation: 0.18421
caveat: "It is hardly tuned: its search had three trials, and its authors' settings won."
