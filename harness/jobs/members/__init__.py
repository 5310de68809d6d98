"""Lists and tests the members of the registries."""
