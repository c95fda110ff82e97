description: Collaborative filtering on two datasets, with no budget of time.
scenario: cf
trials: 4
seeds: 2
groups:
  - {datasets: ml-1m, models: [itemknn, rp3beta]}
  - {datasets: ml-100k, models: [{model: flowcf, set: {hidden: 64}}]}
