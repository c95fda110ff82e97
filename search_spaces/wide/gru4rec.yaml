format: 1
reference: true
axes:
  lr: {low: 1e-4, high: 1e-2, log: true}
  hidden: [32, 64, 96, 128, 256, 512]
  history: [20, 50, 128]
  layers: [1, 2, 3, 4]
  dropout: {low: 0.1, high: 0.5, when: layers > 1}
  item_dropout: {low: 0, high: 0.7}
