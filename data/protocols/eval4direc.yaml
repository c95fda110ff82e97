format: 1
description: That of the Eval4DiRec paper, as inferred from its tables.
extends: standard
min_rating: 5
max_rating: 5
core: {one_pass: true}
split: {rounding: down}
scenarios:
  poi:
    min_rating: null
    max_rating: null
    core: {one_pass: false}
  cross-domain:
    min_rating: null
    max_rating: null
    core: {one_pass: false}
