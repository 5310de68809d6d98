"""Data sets of measured programs. `docs/data.md` describes them."""
