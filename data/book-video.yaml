format: 1
name: book-video
description: Amazon reviews of 2014, from Books to Movies and TV
credit: McAuley et al. (2015); He and McAuley (2016)
terms: The publishers ask to be cited.
scenarios: [cross-domain]
protocol: eval4direc
layouts:
  - source: reviews_Books_5.json.gz
    files: reviews_Movies_and_TV_5.json.gz
    folder: amazon-2014
    columns: user=reviewerID,item=asin,rating=overall,timestamp=unixReviewTime
downloads:
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Books_5.json.gz
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Movies_and_TV_5.json.gz
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 123960
    items: 50052
    interactions: 1697533
    source: {users: 603668, items: 367982, interactions: 8898041}
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      cross-domain:
        ptupcdr: [1.74, 1.28, 2.76, 14.15]
        diffcdr: [1.86, 1.44, 2.98, 15.09]
