# The search grids of the Eval4DiRec paper's implementation details. A model's file names those that apply to it.
format: 1
grids:
  lr: [1.0e-5, 5.0e-5, 1.0e-4, 5.0e-4, 1.0e-3]
  l2: [0, 1.0e-5, 1.0e-4]
  hidden: [64, 128, 256]
  history: [10, 20, 30, 50, 100, 200]
  schedule: [linear, exponential, sqrt, cosine]
  steps: [2, 3, 5, 10, 20, 50, 100, 200, 500, 1000]
