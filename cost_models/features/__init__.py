"""Features that models compute from their views."""
