format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  backbone_lr: [3e-4, 1e-3, 1e-2]  # each pair of this and l2 is another backbone to train
  l2: [1e-5, 1e-4, 1e-3, 1e-2]
  activation: [relu, sigmoid, tanh]
  dropout: {low: 0, high: 0.7}
  reconstruction_weight: {low: 0, high: 0.6}
  confidence_power: {low: 0, high: 1}
  steps: [2, 5, 10, 20, 30, 50, 100]
  noise_scale: {low: 1e-4, high: 0.1, log: true}
  inference_steps: [1, 2, 5, null]
  extra_steps: [0, 4, 12]
constraints:
  - inference_steps <= steps
watch: {inference_steps: 1}
