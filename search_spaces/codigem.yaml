format: 1
# Not steps: under the authors' scoring only the first step reaches the decoder.
axes: [lr, l2, hidden, schedule]
