# Verma et al. 2023: tuning time to the latency of TenSet's XGBoost, on a CPU that no weights have seen. In replay.
name: verma
targets: [{name: skylake, replay: shipped/skylake}]
models:
  - {name: xgboost, weights: shipped}
  - hw-attention
budget: {trials: 270}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
latency_target: {reference: xgboost}
