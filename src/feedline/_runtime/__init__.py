"""Runs programs: the iterator, lanes and executors; checkpoints; and the profile."""
