"""The search that every model steers: propose, score, measure, learn."""
