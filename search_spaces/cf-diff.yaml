format: 1
axes: [lr, l2, hidden, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}

# The config's defaults are the authors' two-hop settings. They validate every fifth epoch.
# The ML-1M presets are NOT the authors' run on that data, which has hops: 3 and hidden: 512, with 20 steps in their
# training script and 5 in their inference script. Two hops are kept because the third is a reconstruction here.
presets:
  ml-1m: &two-hops {check_every: 5}
  ml-1m_clean: *two-hops
  yelp: *two-hops
