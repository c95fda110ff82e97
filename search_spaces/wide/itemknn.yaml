format: 1
reference: true
axes:
  neighbours: {low: 5, high: 1000, log: true}
  shrink: [0, 1, 3, 10, 30, 100, 300, 1000]
  normalise: [false, true]
  similarity: [cosine, dice, jaccard, tversky]
  asymmetry: {low: 0, high: 1, step: 0.1, when: similarity == 'cosine'}
  weighting: {values: [binary, bm25, tf-idf], when: similarity == 'cosine'}
  tversky_a: {low: 0, high: 2, when: similarity == 'tversky'}
  tversky_b: {low: 0, high: 2, when: similarity == 'tversky'}
