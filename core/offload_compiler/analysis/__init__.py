"""What can be known of a function without changing it. Each result is cached on the function."""
