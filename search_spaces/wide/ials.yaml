format: 1
reference: true
axes:
  hidden: [16, 32, 64, 100, 128, 256, 512]  # an epoch costs its cube
  alpha: {low: 1e-3, high: 140, log: true}
  l2: {low: 1e-4, high: 300, log: true}
  l2_exponent: [0, 1]
constraints:
  - l2_exponent == 0 and l2 >= 0.1 or l2_exponent == 1 and l2 <= 0.1
