# The epoch that harness.check times.
format: 1
model: diffmm
dataset: tiktok
users: 9319
items: 6710
rows: 59541
features: {image: 128, audio: 128}
