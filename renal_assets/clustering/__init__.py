"""Clustering of embeddings, on plain arrays."""
