format: 1
name: ml-1m
description: MovieLens 1M film ratings
credit: GroupLens; Harper and Konstan (2015)
terms: Research use with acknowledgement. Redistribution and commercial use need permission.
scenarios: [cf, sequential]
protocol: eval4direc
layouts:
  - files: ratings.dat
    separator: "::"
    columns: user,item,rating,timestamp
downloads:
  - url: https://files.grouplens.org/datasets/movielens/ml-1m.zip
    members:
      ml-1m/ratings.dat: 506d64ca44484487c11dc2d9a28de5c54948213e6b96285e298afe28d6ea4e0f
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 5652
    items: 2468
    interactions: 223456
  standard:
    where: the usual 5-core release
    users: 6040
    items: 3416
    interactions: 999611
