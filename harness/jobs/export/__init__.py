"""Exports and profiles of a run's tuned networks."""
