"""The process executor: workers, and the shared memory through which plans and batches travel."""
