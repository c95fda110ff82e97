format: 1
model_version: 1
datasets: [beauty, ml-100k, ml-1m, nyc-10core, tiktok]
configs:
- {neighbours: 173, shrink: 0.0, normalise: true, similarity: cosine, asymmetry: 1.0, weighting: tf-idf, tversky_a: 1.0, tversky_b: 1.0}
- {neighbours: 407, shrink: 1.0, normalise: false, similarity: cosine, asymmetry: 0.4, weighting: binary, tversky_a: 1.0,
  tversky_b: 1.0}
- {neighbours: 133, shrink: 300.0, normalise: true, similarity: cosine, asymmetry: 0.5, weighting: tf-idf, tversky_a: 1.0,
  tversky_b: 1.0}
- {neighbours: 231, shrink: 10.0, normalise: false, similarity: cosine, asymmetry: 0.9, weighting: binary, tversky_a: 1.0,
  tversky_b: 1.0}
- {neighbours: 672, shrink: 1.0, normalise: true, similarity: cosine, asymmetry: 1.0, weighting: tf-idf, tversky_a: 1.0, tversky_b: 1.0}
