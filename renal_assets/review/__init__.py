"""What a pathologist does in the report under `renal ui`: correct, name and rate."""
