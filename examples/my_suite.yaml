datasets: ratings.csv
trials: 10
seeds: 5
models:
  - ease
  - diffrec
  - {model: my_models.py:TasteDiffusion, space: my_space.yaml}
