format: 1
axes: [lr, l2, hidden, schedule, steps]

# The authors' settings for each dataset, where they differ from the config's defaults.
presets:
  tiktok: {l2: 1.0e-4, projection: affine, contrast: main}
  baby: {contrast_weight: 0.1, injection_weight: 0.01, keep_rate: 1}
  sports: {l2: 1.0e-6, temperature: 0.1, injection_weight: 0.5, residual_weight: 0.1, keep_rate: 1, projection: affine}
  # Not the authors': a denoiser and batches in proportion to the demo's size.
  demo: {denoiser_width: 64, batch_size: 256}
  # Not the authors': MovieLens has one modality, so there is no pair to contrast.
  ml-100k: {contrast: main}
  ml-1m: {contrast: main}
