"""Each module yields the inputs of a workload's batches without end, in the fastest way that we know for it."""
