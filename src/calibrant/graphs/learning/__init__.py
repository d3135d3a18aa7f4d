"""From graphs to trained networks: arrays, batches, the loop and its checkpoints."""
