"""The exact Chebyshev search, for L∞ and for observers."""
