format: 1
model: cadirec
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
  batch_size: 256
  check_every: 1
  steps: 1000
  schedule: diffusion-lm
  noise: gaussian
  inference_steps: null
  sampler: ancestral
  l2: 0.0
  hidden: 64
  history: 50
  layers: 2
  heads: 2
  dropout: 0.5
  attention_dropout: null
  diffusion: true
  denoiser_layers: 2
  denoiser_dropout: 0.2
  step_initialisation: bert
  relative_attention: deberta-code
  selection_rate: 0.1
  proposals: 10
  contrast_weight: 0.1
  rounding_weight: 0.2
  mse_weight: 0.0
  views: one-call
model_version: 1
dataset: beauty
scenario: sequential
protocol: eval4direc
label: beauty (sequential, eval4direc)
search:
  trials: 3
  seconds: 1804.3
  validation: 0.13287
caveat: "It is hardly tuned: its search had three trials, and ended while the winner was still training."
