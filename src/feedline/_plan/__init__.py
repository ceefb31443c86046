"""What a chain means: its nodes, the chunks that flow through them, and the keys that seed them."""
