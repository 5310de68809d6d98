"""Building and timing programs."""
