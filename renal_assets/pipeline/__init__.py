"""The engine: which steps there are, which are due, and how one is run."""
