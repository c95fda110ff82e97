format: 1
name: book-music
description: Amazon reviews of 2014, from Books to CDs and Vinyl
credit: McAuley et al. (2015); He and McAuley (2016)
terms: The publishers ask to be cited.
scenarios: [cross-domain]
protocol: eval4direc
layouts:
  - source: reviews_Books_5.json.gz
    files: reviews_CDs_and_Vinyl_5.json.gz
    folder: amazon-2014
    columns: user=reviewerID,item=asin,rating=overall,timestamp=unixReviewTime
downloads:
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Books_5.json.gz
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_CDs_and_Vinyl_5.json.gz
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 75258
    items: 64443
    interactions: 1097592
    source: {users: 603668, items: 367982, interactions: 8898041}
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      cross-domain:
        ptupcdr: [1.69, 1.71, 3.12, 16.98]
        diffcdr: [1.88, 1.75, 3.55, 17.55]
