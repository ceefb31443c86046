"""The functions that start a pipeline; one format per file."""
