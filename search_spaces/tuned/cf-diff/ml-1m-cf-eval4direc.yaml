# An earlier search at a width of 64 is not in this effort: see docs/results.md.
format: 1
model: cf-diff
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
  batch_size: 128
  check_every: 1
  steps: 2
  schedule: linear-variance
  noise: gaussian
  inference_steps: 1
  sampler: deterministic
  noise_scale: 0.01
  noise_min: 0.001
  noise_max: 0.01
  first_beta: 1.0e-05
  diffusion: true
  l2: 0.0
  prediction: x0
  start_step: 0
  hidden: 128
  hops: 2
  hop_weight: 1.0
model_version: 2
dataset: ml-1m
scenario: cf
protocol: eval4direc
label: ml-1m (cf, eval4direc)
search:
  trials: 5
  seconds: 1803.2
  validation: 0.19652
caveat: It has two hops where its authors use three, and was held at a width of 128 to suit a CPU.
