"""Our own sketches for a CPU, and the postprocessor that gives them their vectors, unrolling and threads."""
