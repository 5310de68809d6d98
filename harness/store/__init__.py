"""Run folders: raw facts, in versioned files. `docs/formats.md` describes them."""
