"""The functions that the compiler knows, by topic. See `registry`."""
