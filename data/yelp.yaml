format: 1
name: yelp
description: Yelp business reviews
credit: Yelp
terms: Yelp's dataset agreement, which each user accepts on its site.
scenarios: [cf, sequential]
protocol: eval4direc
layouts:
  - files: yelp_academic_dataset_review.json
    columns: user=user_id,item=business_id,rating=stars,timestamp=date
  - files: Yelp_item_org_rank.txt  # TiCoSeRec's cut of 2019, without ratings
    times: Yelp_time_org_rank.txt
    columns: user,items
manual: Accept the terms at https://www.yelp.com/dataset, and unpack the JSON archive.
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 37232
    items: 47744
    interactions: 359330
    note: The paper does not say which release or period it used.
