format: 1
model: diffurec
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
  lr: 0.003
  weight_decay: 0.0
  batch_size: 512
  check_every: 1
  steps: 32
  schedule: truncated-linear
  noise: gaussian
  inference_steps: 2
  sampler: ancestral-beta
  l2: 0.0
  hidden: 64
  history: 20
  layers: 2
  heads: 4
  dropout: 0.1
  diffusion: true
  item_dropout: 0.3
  mixing: 0.001
  decay_every: 100
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 5
  seconds: 1804.1
  validation: 0.13079
caveat: To suit a CPU it was held at half of its authors' width and depth.
