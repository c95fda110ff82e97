format: 1
axes: []
