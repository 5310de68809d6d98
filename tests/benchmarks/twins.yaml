# The same model under two labels must come out inconclusive. The other two show the spread between seeds.
name: twins
networks: [{name: conv2d, size: 14, channels: 64, filters: 64}]
models:
  - footprint
  - {name: footprint, label: twin}
  - lightgbm
  - random
budget: {trials: 48}
seeds: [0, 1, 2, 3, 4]
