"""Where `cache` keeps rows."""
