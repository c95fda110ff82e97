format: 1
reference: true
extends: popularity  # which has no settings
