"""The functions that start a chain; one format per file."""
