"""Ahead of time: building fat images, linking them and reporting on them."""
