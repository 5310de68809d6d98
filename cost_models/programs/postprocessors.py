"""A space that brings sketches of its own says here how their programs are finished."""

POSTPROCESSORS: dict[str, str] = {}
"""For each form of sketch but TVM's, the location of a function of the schedule, sketch, nest and vector lanes.

It runs before TVM's postprocessors. The `tiles` view expects it to unroll the innermost tile, and to cut that tile's
last loop into equal vectors.
"""
