"""Clusters of glomeruli."""
