"""A model in a worker: resolving it, inspecting it, and watching it."""
