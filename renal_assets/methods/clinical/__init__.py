"""Clinical data and statistics."""
