format: 1
model: mcdrec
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
  lr: 0.005
  weight_decay: 0.0
  batch_size: 2048
  check_every: 1
  l2: 0.1
  hidden: 64
  layers: 1
  dropout: 0.3
  contrast_weight: 2.0
  train_features: true
  steps: 5
  schedule: linear-beta
  noise: gaussian
  inference_steps: null
  sampler: ancestral
  first_beta: 0.0001
  last_beta: 0.02
  diffusion_weight: 0.5
  denoised_share: 0.3
  keep_rate: 0.9
  match_weight: 0.3
  refreshed_share: 0.2
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 2
  seconds: 3471.4
  validation: 0.08653
caveat: To suit a CPU it was held to an approximation, large batches and five steps.
