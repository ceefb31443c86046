"""Parquet files, which pyarrow decodes one row group at a time."""
