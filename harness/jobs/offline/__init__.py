"""Training and evaluating models on data sets."""
