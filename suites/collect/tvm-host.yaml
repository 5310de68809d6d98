# Training records in TVM's own space, for this machine's own vectors: tunebench collect collect/tvm-host --out DATA
name: tvm-host
networks:
  - {python: "drawn_networks:set_200", passes: tvm}
  - {python: "drawn_networks:set_201", passes: zero}
  - {python: "drawn_networks:set_202", passes: tvm}
  - {python: "drawn_networks:set_203", passes: zero}
  - {python: "drawn_networks:set_204", passes: tvm}
  - {python: "drawn_networks:set_205", passes: tvm}
  - {python: "drawn_networks:set_206", passes: zero}
  - {python: "drawn_networks:set_207", passes: tvm}
  - {python: "drawn_networks:set_208", passes: zero}
  - {python: "drawn_networks:set_209", passes: tvm}
  - {python: "drawn_networks:set_210", passes: tvm}
  - {python: "drawn_networks:set_211", passes: zero}
  - {python: "drawn_networks:set_212", passes: tvm}
  - {python: "drawn_networks:set_213", passes: zero}
  - {python: "drawn_networks:set_214", passes: tvm}
targets: [host]
# These only propose programs. None reads a view that takes as long as building.
models:
  - {name: footprint, weights: shipped, frozen: true}
  - analytical
  - {name: tlp, frozen: true}
  - {name: gnn, frozen: true}
budget: {trials: 25500}
search: {space: tvm, trials_per_round: 6, candidates_per_trial: 80}
collect: {random_share: 0.65, repeat_share: 0.01}
