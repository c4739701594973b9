"""How words are arranged."""
