"""Importing other tuners' logs into a data set."""
