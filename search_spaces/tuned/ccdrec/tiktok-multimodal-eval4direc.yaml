format: 1
model: ccdrec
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
  lr: 0.0007067765313665571
  weight_decay: 0.0
  batch_size: 512
  check_every: 1
  steps: 5
  schedule: linear-beta
  noise: gaussian
  inference_steps: null
  sampler: ancestral
  first_beta: 0.0001
  last_beta: 0.02
  l2: 0.0
  hidden: 64
  layers: 2
  keep_rate: 0.4177514990718475
  neighbours: 10
  image_weight: 0.46374721343993097
  train_features: true
  diffusion_weight: 1.81980709179489
  denoised_share: 0.6069419604179779
  hard_weight: 0.8476096461970797
  first_pool_epochs: 5
  pool_epochs: 5
  curriculum_end: 30
  warm_up_epochs: 30
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 20
  seconds: 3605.2
  validation: 0.09859
