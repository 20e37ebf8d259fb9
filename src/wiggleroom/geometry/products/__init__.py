"""Blocks of squared L2 distances, and exact selection from their rows."""
