"""What a step is, and what it is given."""
