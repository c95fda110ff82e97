format: 1
model: t-diffrec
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
  lr: 0.0001
  weight_decay: 0.0
  batch_size: 400
  check_every: 1
  steps: 100
  schedule: linear-variance
  noise: gaussian
  inference_steps: 1
  sampler: deterministic
  noise_scale: 0.1
  noise_min: 0.0001
  noise_max: 0.02
  first_beta: 1.0e-05
  diffusion: true
  l2: 0.0
  prediction: x0
  start_step: 0
  hidden: 1000
  bottleneck: 0
  dropout: 0.5
  history: null
  oldest_weight: 0.1
  newest_weight: 1.0
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 4
  seconds: 1808.3
  validation: 0.10506
caveat: "It is hardly tuned: its search had four trials, and its authors' settings won."
