# It needs `pip install implicit`.
datasets: ml-100k
scenario: cf
trials: 30
seeds: 5
models:
  - ease
  - name: Implicit ALS
    command: [python, implicit_als.py, --data, "{data}", --out, "{lists}", --seed, "{seed}",
              --factors, "{factors}", --regularization, "{l2}", --alpha, "{alpha}"]
    space: implicit_space.yaml
