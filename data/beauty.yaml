format: 1
name: beauty
description: Amazon Beauty reviews of 2014, 5-core
credit: McAuley et al. (2015); He and McAuley (2016)
terms: The publishers ask to be cited.
scenarios: [cf, sequential]
protocol: eval4direc
layouts:
  - files: reviews_Beauty_5.json.gz
    columns: user=reviewerID,item=asin,rating=overall,timestamp=unixReviewTime
  - files: ratings_Beauty_5core.csv  # the same reviews without their text
    columns: user,item,rating,timestamp
downloads:
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Beauty_5.json.gz
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 9895
    items: 8455
    interactions: 73528
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      cf:
        bpr-mf: [4.49, 2.73, 2.84, 9.43]
        lightgcn: [6.32, 3.55, 3.61, 11.86]
        codigem: [6.90, 4.02, 4.09, 13.67]
        diffrec: [7.13, 4.08, 4.06, 14.04]
        cf-diff: [7.18, 3.94, 3.89, 14.21]
        ddrm: [7.60, 4.21, 4.26, 14.45]
      sequential:
        bert4rec: [1.14, 0.72, 0.59, 1.14]
        stosa: [3.51, 1.54, 1.27, 3.51]
        diffurec: [4.85, 1.98, 1.31, 4.85]
        diffuasr: [1.47, 0.83, 0.64, 1.47]
        t-diffrec: [6.38, 2.07, 1.65, 6.38]
        cadirec: [6.41, 2.14, 1.37, 6.41]
        cddrec: [7.29, 2.76, 1.71, 7.29]
  standard:
    where: the usual 5-core release
    users: 22363
    items: 12101
    interactions: 198502
