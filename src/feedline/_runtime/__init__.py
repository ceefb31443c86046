"""Runs programs: the iterator, executors and lanes; checkpoints; and the profile."""
