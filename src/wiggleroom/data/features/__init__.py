"""The third stage: the numbers that are measured. `making` is the way in."""
