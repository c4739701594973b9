"""Unsupervised scores for kidney biopsy slides, as Dagster assets."""
