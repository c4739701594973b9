"""The pipeline's steps as Dagster assets, jobs, a schedule and a sensor."""
