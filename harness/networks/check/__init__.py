"""The check: whether a compiled network gives what its source gives, on any input."""
