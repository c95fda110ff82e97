format: 1
name: gowalla-partial
description: Two of gowalla's three files. Histories have gaps, so it suits a trial run and not a benchmark.
credit: Yuan et al. (2013)
terms: No licence is stated.
scenarios: [poi]
layouts:
  - files: [tune.txt, test.txt]
    separator: "\t"
    columns: user,item,coordinates,clock,day
    ignore_items: [LOC_null]
downloads:
  - url: https://raw.githubusercontent.com/Yifang-Qin/Diff-POI/2c33e75f58958881cbe4a151236360bab8fd27f4/data/raw/Gowalla/tune.txt
    sha256: 4bdec317fcc75f349bb51e82dbe95e60341e878aafc42134623d5e045eb51d4e
  - url: https://raw.githubusercontent.com/Yifang-Qin/Diff-POI/2c33e75f58958881cbe4a151236360bab8fd27f4/data/raw/Gowalla/test.txt
    sha256: 407014c5afc14629c7f36da5190a27c7264b008076e7cf08b23189b33ceb3c36
