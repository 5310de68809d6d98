"""The views of a batch of programs, and features computed from them."""
