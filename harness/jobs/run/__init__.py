"""Running a suite: its plan, its cells, and the finish stage."""
