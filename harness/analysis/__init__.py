"""Pure functions of stored records: curves, times to target, statistics and verdicts."""
