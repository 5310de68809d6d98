"""Kernels that are written anew for a CPU, after fusion."""
