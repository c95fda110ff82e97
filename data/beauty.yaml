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
  standard:
    where: the usual 5-core release
    users: 22363
    items: 12101
    interactions: 198502
