format: 1
name: video-music
description: Amazon reviews of 2014, from Movies and TV to CDs and Vinyl
credit: McAuley et al. (2015); He and McAuley (2016)
terms: The publishers ask to be cited.
scenarios: [cross-domain]
protocol: eval4direc
layouts:
  - source: reviews_Movies_and_TV_5.json.gz
    files: reviews_CDs_and_Vinyl_5.json.gz
    folder: amazon-2014
    columns: user=reviewerID,item=asin,rating=overall,timestamp=unixReviewTime
downloads:
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Movies_and_TV_5.json.gz
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_CDs_and_Vinyl_5.json.gz
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 75258
    items: 64443
    interactions: 1097592
    source: {users: 123960, items: 50052, interactions: 1697533}
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      cross-domain:
        ptupcdr: [1.46, 1.54, 4.13, 18.35]
        diffcdr: [1.88, 1.94, 4.54, 19.01]
