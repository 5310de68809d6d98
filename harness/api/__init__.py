"""The public functions that wrap a job. The other jobs define theirs, and `harness/__init__.pyi` lists them all."""
