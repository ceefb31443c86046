"""From a pipeline to what the runtime runs: its segments, the plan of one epoch, and what a checkpoint counts."""
