"""The server of `lara-jax annotate`. The page is in `static`."""
