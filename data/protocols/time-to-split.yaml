format: 1
description: The global split of Gusak et al., "Time to Split", RecSys 2025, with its successive targets.
extends: standard
split: {by: global-time, validation: 0.1, test: 0.1, nested: true}
queries: each-event
cutoffs: [10, 20]
