# Test tables of the track tvm-cpu from real networks, for this machine's own vectors: tunebench collect collect/tables-networks-host --out DATA
name: tables-networks-host
networks:   # at sizes that neither the training records nor the nightly have
  - {name: resnet18, size: 256, passes: tvm}
  - {name: resnext50, size: 256, passes: tvm}
  - {name: resnet50, size: 256, passes: tvm}
  - {name: mobilenet_v2, size: 256, passes: tvm}
  - {name: bert_base, sequence: 96, passes: tvm}
targets: [host]
models: [random]
budget: {trials: 2400}
search: {space: tvm, trials_per_round: 50}
collect:
  held_out: [resnet18, resnet50, resnext50, mobilenet_v2, bert_base]
  tasks:   # each network's heaviest shapes, but for those of an earlier one
    resnet18:
      [fused_conv2d1_add1_relu11, fused_conv2d3_add3_add4_relu21, fused_conv2d6_add5_add6_relu31,
       fused_conv2d9_add7_add8_relu41]
    resnet50: [fused_conv2d13_add10_add11_relu81, fused_conv2d15_add9_relu71]
    resnext50: [fused_conv2d14_add8_add9_relu61, fused_conv2d16_add7_relu51]
    mobilenet_v2: [fused_conv2d20_add161, fused_conv2d25_add201]
    bert_base: [fused_matmul_add21, fused_matmul3_add41]
  tvm_share: 0
  turns: 2
  repeat_share: 0.05
