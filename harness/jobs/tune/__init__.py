"""One network, our best model and a time budget: a run of one cell, and then an export."""
