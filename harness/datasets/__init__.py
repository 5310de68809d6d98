"""Data sets of measured programs. `docs/formats.md` describes them."""
