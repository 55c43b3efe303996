"""Four programs whose gradients are timed, once for each tool. All compute in float64."""
