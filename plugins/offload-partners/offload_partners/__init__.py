"""What offload knows of other libraries. Each part is imported only when one is met."""
