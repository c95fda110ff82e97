format: 1
name: nyc
description: Foursquare check-ins in New York, 2012 to 2013
credit: Yang, Zhang, Zheng and Yu (2015)
terms: The publishers ask to be cited.
scenarios: [poi]
protocol: eval4direc
layouts:
  - files: dataset_TSMC2014_NYC.txt
    folder: foursquare-2014
    separator: "\t"
    quoted: false
    encoding: latin-1
    columns: user,item,-,-,latitude,longitude,-,timestamp
    date_format: "%a %b %d %H:%M:%S %z %Y"
downloads:
  - url: http://www-public.imtbs-tsp.eu/~zhang_da/pub/dataset_tsmc2014.zip
    members:
      dataset_tsmc2014/dataset_TSMC2014_NYC.txt: null
      dataset_tsmc2014/dataset_TSMC2014_TKY.txt: null
fallback_downloads:  # the copy in Diff-POI's repository
  - url: https://raw.githubusercontent.com/Yifang-Qin/Diff-POI/2c33e75f58958881cbe4a151236360bab8fd27f4/data/raw/dataset_TSMC2014_NYC.txt
manual: The publisher's page is https://sites.google.com/site/yangdingqi/home/foursquare-dataset.
published:
  eval4direc:
    where: Table 2 of Eval4DiRec
    users: 1083
    items: 9989
    interactions: 179468
