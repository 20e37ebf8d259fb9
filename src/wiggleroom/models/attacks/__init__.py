"""Searches for inputs near a sample that a model labels wrongly. `ensemble` puts them together."""
