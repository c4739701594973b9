"""Scores by biopsy."""
