"""What models read of a batch of programs."""
