"""Errors, progress, and the runner of block tasks."""
