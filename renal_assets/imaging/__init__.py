"""Slide readers, tissue mask, tiling and stain normalization, on plain arrays."""
