description: The suite of the soak test. This search, one trial at a time, repeats exactly.
datasets: demo
scenario: cf
trials: 6
seeds: 4
sampler: tpe
pruner: asha
grace: 5
max_epochs: 25
patience: 25
models:
  - {name: A, model: ../soak_model.py:Watched, space: soak-space.yaml, set: {hidden: 4}}
  - {name: B, model: ../soak_model.py:Watched, space: soak-space.yaml, set: {hidden: 8}}
  - {name: C, model: ../soak_model.py:Watched, space: soak-space.yaml, set: {hidden: 16}}
