# Training records in TVM's own space, for AVX2: tunebench collect collect/tvm-avx2 --out DATA
name: tvm-avx2
networks:
  - {python: "drawn_networks:set_100", passes: tvm}
  - {python: "drawn_networks:set_101", passes: zero}
  - {python: "drawn_networks:set_102", passes: tvm}
  - {python: "drawn_networks:set_103", passes: zero}
  - {python: "drawn_networks:set_104", passes: tvm}
  - {python: "drawn_networks:set_105", passes: tvm}
  - {python: "drawn_networks:set_106", passes: zero}
  - {python: "drawn_networks:set_107", passes: tvm}
  - {python: "drawn_networks:set_108", passes: zero}
  - {python: "drawn_networks:set_109", passes: tvm}
  - {python: "drawn_networks:set_110", passes: tvm}
  - {python: "drawn_networks:set_111", passes: zero}
  - {python: "drawn_networks:set_112", passes: tvm}
  - {python: "drawn_networks:set_113", passes: zero}
  - {python: "drawn_networks:set_114", passes: tvm}
targets: [{name: avx2, tvm: {kind: llvm, mcpu: core-avx2}}]
# These only propose programs. None reads a view that takes as long as building.
models:
  - {name: footprint, weights: shipped, frozen: true}
  - analytical
  - {name: tlp, frozen: true}
  - {name: gnn, frozen: true}
budget: {trials: 25500}
search: {space: tvm, trials_per_round: 6, candidates_per_trial: 80}
collect: {random_share: 0.65, repeat_share: 0.01}
