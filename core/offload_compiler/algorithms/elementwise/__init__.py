"""Functions of scalars, or of a few core axes, applied to whole arrays."""
