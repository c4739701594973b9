"""What we keep: published results, frozen models and the DuckDB snapshot."""
