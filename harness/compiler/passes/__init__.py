"""Our own graph passes."""
