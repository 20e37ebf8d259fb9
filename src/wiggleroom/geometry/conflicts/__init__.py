"""Graphs of samples that are too close to differ in label, and the bounds that follow."""
