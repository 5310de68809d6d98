"""The gate over nightly runs: what counts as a regression, and how one is accepted."""
