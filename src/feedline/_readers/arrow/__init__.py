"""What the readers of tables in Arrow's types share; and Arrow's own files, and data frames."""
