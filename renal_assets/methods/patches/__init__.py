"""Clusters of glomeruli's patches."""
