"""Run folders: raw facts, in versioned files. `docs/runs.md` describes them."""
