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
fallback_downloads:  # the copy in Diff-POI's repository
  - url: https://raw.githubusercontent.com/Yifang-Qin/Diff-POI/2c33e75f58958881cbe4a151236360bab8fd27f4/data/raw/Gowalla/train.txt
  - url: https://raw.githubusercontent.com/Yifang-Qin/Diff-POI/2c33e75f58958881cbe4a151236360bab8fd27f4/data/raw/Gowalla/tune.txt
    sha256: 4bdec317fcc75f349bb51e82dbe95e60341e878aafc42134623d5e045eb51d4e
  - url: https://raw.githubusercontent.com/Yifang-Qin/Diff-POI/2c33e75f58958881cbe4a151236360bab8fd27f4/data/raw/Gowalla/test.txt
    sha256: 407014c5afc14629c7f36da5190a27c7264b008076e7cf08b23189b33ceb3c36
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 10162
    items: 24237
    interactions: 456820
    note: Diff-POI filters in a single pass, which keeps more than a true 5-core does.
