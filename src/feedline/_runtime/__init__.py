"""Runs plans: compiling, tasks, executors, state and profiles."""
