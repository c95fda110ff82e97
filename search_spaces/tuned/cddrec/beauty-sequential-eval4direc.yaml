format: 1
model: cddrec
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
  lr: 0.001
  weight_decay: 0.0
  batch_size: 128
  check_every: 1
  steps: 30
  schedule: linear-beta
  noise: gaussian
  l2: 0.0
  hidden: 128
  history: 20
  layers: 1
  heads: 4
  dropout: 0.0
  attention_dropout: 0.2
  diffusion: true
  decoder_dropout: 0.2
  decoder_initialisation: xavier
  first_beta: 0.0001
  last_beta: 0.002
  contrast_weight: 0.3
  temperature: 0.5
  augmentation: all
  sampled_steps: 1
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 6
  seconds: 1803.0
  validation: 0.14327
caveat: To suit a CPU each batch trains one of its 30 steps, where its authors train all.
