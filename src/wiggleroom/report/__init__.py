"""Figures and one HTML page, drawn from a result alone."""
