format: 1
model_version: 1
datasets: [beauty, ml-100k, ml-1m, nyc-10core, tiktok]
configs:
- {hidden: 100, alpha: 40.0, l2: 100.0, l2_exponent: 0.0}
- {hidden: 512, alpha: 137.49732094343454, l2: 0.04080408468564385, l2_exponent: 1.0}
- {hidden: 64, alpha: 0.4000787226475448, l2: 14.569355402716495, l2_exponent: 0.0}
- {hidden: 16, alpha: 0.049122335957973086, l2: 4.871987187273804, l2_exponent: 0.0}
- {hidden: 128, alpha: 127.61413625358641, l2: 0.036916187770228315, l2_exponent: 1.0}
