"""Each module's `run` prints its tables."""
