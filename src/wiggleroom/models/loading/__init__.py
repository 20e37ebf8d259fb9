"""A user's model as a function of a batch: its files, checkpoints, layouts and outputs."""
