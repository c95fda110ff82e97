format: 1
name: gowalla
description: Gowalla check-ins in California and Nevada, the release that Diff-POI reads
credit: Yuan et al. (2013)
terms: No licence is stated.
scenarios: [poi]
protocol: eval4direc
layouts:
  # The three files are not slices of time, so they are joined and split afresh.
  - files: [train.txt, tune.txt, test.txt]
    separator: "\t"
    columns: user,item,coordinates,clock,day
    ignore_items: [LOC_null]
downloads:
  - url: https://personal.ntu.edu.sg/gaocong/data/poidata.zip
    members:
      poidata/Gowalla/train.txt: null
      poidata/Gowalla/tune.txt: null
      poidata/Gowalla/test.txt: null
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 10162
    items: 24237
    interactions: 456820
    note: Diff-POI filters in a single pass, which keeps more than a true 5-core does.
