"""One training loop, with its objectives, recipes and checkpoints."""
