# A second set of tables for the track tvm-cpu, for this machine's own vectors. It checks the board, and is no part of it.
name: tables-again-host
networks:
  - {python: "drawn_tables:awkward_convolution_3", passes: tvm}
  - {python: "drawn_tables:strided_3", passes: tvm}
  - {python: "drawn_tables:pointwise_3", passes: tvm}
  - {python: "drawn_tables:awkward_pointwise_3", passes: zero}
  - {python: "drawn_tables:depthwise_3", passes: zero}
  - {python: "drawn_tables:grouped_3", passes: tvm}
  - {python: "drawn_tables:dilated_3", passes: zero}
  - {python: "drawn_tables:stem_3", passes: zero}
  - {python: "drawn_tables:sequence_3", passes: tvm}
  - {python: "drawn_tables:transposed_3", passes: tvm}
  - {python: "drawn_tables:dense_3", passes: zero}
  - {python: "drawn_tables:awkward_dense_3", passes: tvm}
  - {python: "drawn_tables:vector_3", passes: tvm}
  - {python: "drawn_tables:values_3", passes: tvm}
  - {python: "drawn_tables:awkward_softmax_3", passes: tvm}
  - {python: "drawn_tables:norm_3", passes: tvm}
  - {python: "drawn_tables:average_3", passes: tvm}
targets: [host]
models: [random]
budget: {trials: 2040}
search: {space: tvm, trials_per_round: 40}
collect:
  held_out:
    [awkward_convolution_3, strided_3, pointwise_3, awkward_pointwise_3, depthwise_3, grouped_3, dilated_3, stem_3,
     sequence_3, transposed_3, dense_3, awkward_dense_3, vector_3, values_3, awkward_softmax_3, norm_3, average_3]
  held_out_tasks: 1
  tvm_share: 0
  turns: 2
  repeat_share: 0.05
