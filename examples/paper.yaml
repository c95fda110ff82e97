datasets: ml-100k
scenario: sequential
protocol: standard
trials: 10
seeds: 5
models:
  - sasrec
  - t-diffrec
  - {name: Ours, model: my_sequential.py:GatedSASRec}
  - {name: w/o gate, from: Ours, set: {gate: false}}
  - {name: w/o smoothing, from: Ours, set: {smoothing: 0}, retune: true}
report:
  metrics: [hr@10, ndcg@10, ndcg@20, ndcg@50]
  reference: Ours
  groups:
    Proposed: [Ours]
    Ablations: [w/o gate, w/o smoothing]
