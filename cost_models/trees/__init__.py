"""What the boosted-tree models share."""
