"""clinical.csv and labs.csv, read into a record per biopsy."""
