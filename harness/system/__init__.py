"""The machine: its CPUs, threads, load, CUDA, terminal and worker processes."""
