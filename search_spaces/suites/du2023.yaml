format: 1
description: The sequential protocol of Du et al. (2023), whose own model is a reconstruction here.
scenario: sequential
protocol: standard
metric: ndcg@10
datasets: [beauty, toys, ml-1m]
models: [popularity, itemknn, ease, sasrec, bert4rec, stosa, diffurec, seq-diffrec]
