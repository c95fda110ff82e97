format: 1
name: ml-100k
description: MovieLens 100K film ratings
credit: GroupLens; Harper and Konstan (2015)
terms: Research use with acknowledgement. Redistribution and commercial use need permission.
scenarios: [cf, sequential]
layouts:
  - files: u.data
    columns: user,item,rating,timestamp
  - files: ml-100k.inter  # RecBole's copy
downloads:
  - url: https://files.grouplens.org/datasets/movielens/ml-100k.zip
    members:
      ml-100k/u.data: null
