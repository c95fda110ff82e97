format: 1
model_version: 1
datasets: [ml-100k, ml-1m, nyc-10core, tiktok]
configs:
- {lr: 0.001111928939613147, l2: 0.01, hidden: 600, bottleneck: 200, dropout: 0.33758893170013393, steps: 100, noise_scale: 0.05322436288591547}
- {lr: 0.00017357027573397098, l2: 0.01, hidden: 600, bottleneck: 200, dropout: 0.7847708251931342, steps: 20, noise_scale: 0.0019850475499668214}
- {lr: 0.0005051649393186074, l2: 0.1, hidden: 128, bottleneck: 0, dropout: 0.3730372100206533, steps: 5, noise_scale: 0.035605912393348337}
- {lr: 0.00012224114819101947, l2: 0.0, hidden: 256, bottleneck: 200, dropout: 0.43320414047004446, steps: 2, noise_scale: 0.2335305288394028}
- {lr: 8.752141602107884e-05, l2: 0.03, hidden: 1000, bottleneck: 200, dropout: 0.795847522866662, steps: 2, noise_scale: 0.01367429147891052}
