format: 1
axes: [lr, l2, hidden, history, schedule, steps, inference_steps]
grids:
  inference_steps: [1, 2, 5, 10, 20, null]
constraints:
  - inference_steps <= steps
  - inference_steps != null or steps <= 100  # no authors use a longer chain, and it would be slow
watch: {inference_steps: 1}
