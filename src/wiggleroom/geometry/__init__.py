"""Exact neighbour search, hull projection and conflict graphs: arrays in, arrays out."""
