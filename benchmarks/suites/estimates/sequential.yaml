description: Sequential recommendation, with an ablation and no budget of time.
datasets: ml-100k
scenario: sequential
trials: 2
seeds: 2
models:
  - {model: gru4rec, set: {hidden: 16, history: 10, batch_size: 256, lr: 0.01}}
  - {name: with dropout, from: gru4rec, set: {item_dropout: 0.2}}
