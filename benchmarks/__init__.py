"""Times lara-jax beside its peers: `python -m benchmarks --help`."""
