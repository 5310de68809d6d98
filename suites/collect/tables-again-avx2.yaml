# A second set of tables for the track tvm-cpu, for AVX2. It checks the board, and is no part of it.
name: tables-again-avx2
networks:
  - {python: "drawn_tables:convolution_4", passes: tvm}
  - {python: "drawn_tables:awkward_convolution_4", passes: zero}
  - {python: "drawn_tables:strided_4", passes: zero}
  - {python: "drawn_tables:pointwise_4", passes: zero}
  - {python: "drawn_tables:awkward_pointwise_4", passes: tvm}
  - {python: "drawn_tables:depthwise_4", passes: tvm}
  - {python: "drawn_tables:grouped_4", passes: zero}
  - {python: "drawn_tables:dilated_4", passes: tvm}
  - {python: "drawn_tables:stem_4", passes: tvm}
  - {python: "drawn_tables:sequence_4", passes: tvm}
  - {python: "drawn_tables:dense_4", passes: tvm}
  - {python: "drawn_tables:awkward_dense_4", passes: tvm}
  - {python: "drawn_tables:scores_4", passes: tvm}
  - {python: "drawn_tables:awkward_scores_4", passes: tvm}
  - {python: "drawn_tables:softmax_4", passes: tvm}
  - {python: "drawn_tables:awkward_norm_4", passes: tvm}
  - {python: "drawn_tables:maximum_4", passes: zero}
targets: [{name: avx2, tvm: {kind: llvm, mcpu: znver3}}]
models: [random]
budget: {trials: 2040}
search: {space: tvm, trials_per_round: 40}
collect:
  held_out:
    [convolution_4, awkward_convolution_4, strided_4, pointwise_4, awkward_pointwise_4, depthwise_4, grouped_4,
     dilated_4, stem_4, sequence_4, dense_4, awkward_dense_4, scores_4, awkward_scores_4, softmax_4, awkward_norm_4,
     maximum_4]
  held_out_tasks: 1
  tvm_share: 0
  turns: 2
  repeat_share: 0.05
