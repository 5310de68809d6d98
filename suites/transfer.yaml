# To a CPU that no shipped weights have seen (Intel Skylake), in replay.
name: transfer
targets: [{name: skylake, replay: shipped/skylake}]
models:                             # the first is the reference
  - {name: moses, label: moses-source-only, frozen: true}
  - moses                           # adapts as it searches
  - {name: tlp, label: tlp-source-only}
  - mtl-tlp                         # its head is for another CPU with the same vectors
  - hw-attention                    # is told the CPU's caches and vectors
  - random
budget: {trials: 128}
seeds: [0, 1, 2, 3, 4]
latency_target: {optimum: 1.1}
