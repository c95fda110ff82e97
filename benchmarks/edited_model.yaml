# The space of the model in edited_model.py, before its edits and after them.
reference: true
axes:
  lr: {low: 3e-4, high: 3e-2, log: true}
  hidden: [32, 64, 128, 256]
  steps: [2, 5, 10, 20]
  dropout: {low: 0, high: 0.8}
