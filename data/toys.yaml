format: 1
name: toys
description: Amazon Toys and Games reviews of 2014, 5-core
credit: McAuley et al. (2015); He and McAuley (2016)
terms: The publishers ask to be cited.
scenarios: [sequential, cf]
layouts:
  - files: reviews_Toys_and_Games_5.json.gz
    columns: user=reviewerID,item=asin,rating=overall,timestamp=unixReviewTime
  - files: Toys_and_Games.txt  # S3-Rec's sequences (Zhou et al., 2020), without ratings or times
    folder: s3rec-sequences
    columns: user,items
downloads:
  - url: https://snap.stanford.edu/data/amazon/productGraph/categoryFiles/reviews_Toys_and_Games_5.json.gz
published:
  standard:
    where: the usual 5-core release
    users: 19412
    items: 11924
    interactions: 167597
