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
    results:  # Table 4: Recall, NDCG, MRR and HR at 20, in percent
      cf:
        bpr-mf: [1.81, 1.03, 1.12, 6.71]
        lightgcn: [3.31, 1.79, 2.14, 9.09]
        codigem: [4.12, 2.24, 2.61, 10.93]
        diffrec: [4.82, 2.66, 3.16, 12.69]
        cf-diff: [3.36, 1.91, 2.34, 9.28]
        ddrm: [4.01, 2.13, 2.22, 10.21]
      sequential:
        bert4rec: [0.73, 0.42, 0.31, 0.73]
        stosa: [1.32, 0.75, 0.59, 1.32]
        diffurec: [2.51, 1.24, 1.03, 2.51]
        diffuasr: [0.94, 0.67, 0.53, 0.94]
        t-diffrec: [4.03, 1.65, 0.98, 4.03]
        cadirec: [4.12, 1.97, 1.14, 4.12]
        cddrec: [5.19, 2.13, 1.34, 5.19]
