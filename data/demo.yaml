format: 1
name: demo
description: Synthetic, with planted structure. Its scores say nothing about real data.
synthetic: true
scenarios: [cf, sequential, multimodal, poi, cross-domain]
