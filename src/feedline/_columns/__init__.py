"""Chunks of elements, the columns that hold them, and how those become batches."""
