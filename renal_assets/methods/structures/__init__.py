"""Glomeruli, cortex and serial sections."""
