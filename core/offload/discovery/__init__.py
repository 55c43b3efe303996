"""Finding installed backends and choosing among them, from metadata alone."""
