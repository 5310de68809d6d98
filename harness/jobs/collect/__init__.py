"""Measuring programs for a data set."""
