"""Places one model among the built-in ones, by replaying the dense tables."""
