"""Files of tokens: Megatron's pairs, and flat ones."""
