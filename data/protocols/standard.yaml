format: 1
description: A true 5-core, split 7:1:2 in each user's time order. In the sequential scenario it is that of Du et al.
core: {users: 5, items: 5}
split: {by: user-time, validation: 0.1, test: 0.2}
scenarios:
  sequential:
    split: {by: leave-one-out}
  poi:  # most check-ins are revisits
    keep_repeats: true
    hide_seen: false
  cross-domain:
    core: {users: 1, items: 1}
