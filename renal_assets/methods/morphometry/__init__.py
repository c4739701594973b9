"""Counts and areas."""
