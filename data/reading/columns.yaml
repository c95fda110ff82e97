# The usual names of the columns, without case, spaces, hyphens or underscores.
# A role has one or more lists of names. A name of an earlier list wins, and two names of one list are ambiguous.
format: 1
roles:
  user:
    - [user, userid, uid, reviewerid, customerid]
    - [useridx, userindex, customer, visitorid, memberid, clientid, steamid, username]
    - [session, sessionid]
    - [qid]
  item:
    - [item, itemid, iid, movie, movieid, asin, productid, businessid, venue, venueid, poi, poiid, locationid]
    - [itemidx, itemindex, product, sku, isbn, parentasin, articleid, trackid, songid, videoid, bookid, newsid, animeid,
       gameid, appid, recipeid, gmapid]
    - [artistid]
    - [docid]
  items:  # a list of items in one cell, oldest first
    - [items, itemids, sequence, sequenceitemids, itemseq, itemsequence]
  history:  # the items before the row's own
    - [itemidlist]
  rating:
    - [rating, overall, stars]
  label:  # 1 for an interaction, and 0 or -1 for none
    - [label, click, clicked, isclick]
  split:
    - [split, xlabel]
  timestamp:
    - [timestamp, time, ts, date, datetime, unixreviewtime, utctimestamp, eventtime, createdat]
  position:  # an order without a time
    - [position]
  latitude:
    - [latitude, lat]
  longitude:
    - [longitude, lon, lng]
  # Only another tool's lists have these.
  query:
    - [query]
  rank:
    - [rank]
    - [position]
  score:
    - [score, scores, prediction]
  # Only --columns gives these.
  coordinates: []  # "latitude,longitude" in one cell
  day: []  # a day's number; with a clock column it gives a time
  clock: []  # the time of day, as HH:MM
  count: []  # in place of a user: the number of items on the line

# Under these names, a split column numbers the parts from 0. Elsewhere a number could be a fold's.
numbered_splits: [xlabel]

# What marks a missing value among ids that are numbers, and what pads a list.
missing: [na, n/a, "#n/a", nan, "null", none, nil, <na>, '\n', "?", "-", inf, infinity, "#value!", "#ref!",
          "#div/0!", "#name?"]
padding: ["0", "-1", <pad>, "[pad]", pad]

# In a log without a header, cells of these shapes show that its first two columns are not the user and the item.
shapes:
  first:
    '^B0[0-9A-Z]{8}$': looks like ASINs. Give --columns {exchanged} if the items come first.
  second:
    '^A[0-9A-Z]{9,27}$': looks like Amazon's reviewer ids. Give --columns {exchanged} if the items come first.
    '^-?\d{1,3}[.,]\d*[1-9]\d*$': >-
      looks like coordinates. A card names a table of them, as in
      `places: {{file: NAME, header: [item, latitude, longitude]}}`.

# The columns that number a table's rows, as pandas writes them. They are no features and no scores.
row_numbers: '|unnamed:\d+|index|level\d'

# The roles that each kind of table can have, and what settles a doubt about them.
tables:
  log:
    roles: [user, item, items, history, rating, label, split, timestamp, position, latitude, longitude, coordinates, day,
            clock, count]
    required: [user, item]
    flag: --columns
    advice: >-
      Name the columns with --columns user=NAME,item=NAME or, if there is no header, by position:
      --columns user,item,-,timestamp.
  lists:
    roles: [user, item, items, query, rank, score, rating]
    required: [user, item]
    flag: --list-columns
    advice: >-
      Name the columns with --list-columns user=NAME,item=NAME,score=NAME or, if there is no header, by position:
      --list-columns user,item,-,rank.
  items:
    roles: [item]
    required: [item]
    advice: &in-a-card >-
      Give the column of ids the name item, or say in a card which it is: `{file: NAME, item: COLUMN}` or, if there is no
      header, `{file: NAME, header: [item, ...]}`.
  places:
    roles: [item, latitude, longitude]
    required: [item]
    advice: *in-a-card
  users:
    roles: [user]
    required: [user]
