"""Projections on convex hulls, each with its certificate."""
