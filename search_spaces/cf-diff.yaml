format: 1
axes: [lr, l2, hidden, schedule, steps]

# The config's defaults are the authors' two-hop settings. They validate every fifth epoch.
presets:
  ml-1m: &authors {check_every: 5}
  ml-1m_clean: *authors
  yelp: *authors
