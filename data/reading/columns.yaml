# The usual names of the columns, without case, spaces, hyphens or underscores.
# A role has one or more lists of names. A name of an earlier list wins, and two names of one list are ambiguous.
format: 1
roles:
  user:
    - [user, userid, uid, reviewerid, customerid]
    - [useridx, userindex, customer, visitorid, memberid, clientid, steamid, username]
    - [session, sessionid]
  item:
    - [item, itemid, iid, movie, movieid, asin, productid, businessid, venue, venueid, poi, poiid, locationid]
    - [itemidx, itemindex, product, sku, isbn, parentasin, articleid, trackid, songid, videoid, bookid, newsid, animeid,
       gameid, appid, recipeid, gmapid]
    - [artistid]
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

# In a table without a header, ids of these shapes show which column is which.
shapes:
  user: {Amazon's reviewer ids: '^A[0-9A-Z]{9,27}$'}
  item: {ASINs: '^B0[0-9A-Z]{8}$'}
