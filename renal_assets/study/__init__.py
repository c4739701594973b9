"""What the user brings: settings, slides, tables and annotations."""
