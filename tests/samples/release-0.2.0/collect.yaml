networks: [{name: dense, label: seen, m: 8, n: 16, k: 16}, {name: dense, label: unseen, m: 16, n: 32, k: 8}]
targets: [{name: plain, tvm: {kind: llvm}, threads: 1}]
models: [analytical]
budget: {trials: 20}
collect: {held_out: [unseen], held_out_share: 0.5, turns: 2, repeat_share: 0.1}
