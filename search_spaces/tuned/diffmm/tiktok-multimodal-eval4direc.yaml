format: 1
model: diffmm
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
  lr: 0.001
  weight_decay: 0.0
  batch_size: 1024
  check_every: 1
  steps: 5
  schedule: linear-variance
  noise: gaussian
  inference_steps: null
  sampler: deterministic
  noise_scale: 0.1
  noise_min: 0.0001
  noise_max: 0.02
  first_beta: 0.0001
  diffusion: true
  l2: 0.0001
  hidden: 64
  denoiser_width: 1000
  dropout: 0.5
  injection_weight: 0.1
  picks: 1
  keep_rate: 0.5
  thin_when_scoring: true
  projection: affine
  layers: 1
  graph_weight: 0.2
  residual_weight: 0.5
  contrast: main
  contrast_weight: 0.01
  temperature: 0.5
model_version: 1
dataset: tiktok
scenario: multimodal
protocol: eval4direc
label: tiktok (multimodal, given split 87:4:9, image + audio, no text)
search:
  trials: 3
  seconds: 1821.2
  validation: 0.0999
caveat: It had three trials, and scores with a randomly thinned graph, as an earlier default did.
