"""The final timings of one network on one target, which are off the clock."""
