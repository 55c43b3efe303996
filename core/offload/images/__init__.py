"""Device images as bytes: what they contain, and which claims they make. Nothing here runs code."""
