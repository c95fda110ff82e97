format: 1
name: ml-1m
description: MovieLens 1M film ratings
credit: GroupLens; Harper and Konstan (2015)
terms: Research use with acknowledgement. Redistribution and commercial use need permission.
scenarios: [cf, sequential, multimodal]
protocol: eval4direc
layouts:
  - files: ratings.dat
    separator: "::"
    columns: user,item,rating,timestamp
    features:
      text:
        file: movies.dat
        separator: "::"
        encoding: latin-1
        header: [item, title, genres]
        columns: [title, genres]
        encoder: tfidf
downloads:
  - url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
    members:
      ml-1m/ratings.dat: 506d64ca44484487c11dc2d9a28de5c54948213e6b96285e298afe28d6ea4e0f
      ml-1m/movies.dat: null
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 5652
    items: 2468
    interactions: 223456
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      cf:
        bpr-mf: [9.75, 6.63, 11.57, 42.16]
        lightgcn: [12.31, 8.74, 14.06, 48.28]
        codigem: [15.56, 10.97, 17.07, 57.46]
        diffrec: [15.67, 11.05, 18.49, 58.02]
        cf-diff: [15.52, 10.76, 17.62, 57.72]
        ddrm: [15.03, 10.32, 15.71, 54.72]
      sequential:
        bert4rec: [3.55, 1.31, 0.69, 3.55]
        stosa: [4.77, 2.03, 1.12, 4.77]
        diffurec: [7.89, 3.28, 2.07, 7.89]
        diffuasr: [3.79, 1.43, 0.75, 3.79]
        t-diffrec: [10.13, 4.16, 2.42, 10.13]
        cadirec: [9.16, 4.13, 2.39, 9.16]
        cddrec: [10.60, 4.51, 2.67, 10.60]
  standard:
    where: the usual 5-core release
    users: 6040
    items: 3416
    interactions: 999611
