"""Tasks, their sketches, and programs as vectors of decisions."""
