"""Kidney function, associations and prediction, on arrays and data frames."""
