"""Synthetic biopsies with a planted effect."""
