"""Stored runs and figures, and the studies that made them."""
