"""The kinds of finding: wrong labels, copies, leaks and outliers. `kind.py` says what a kind holds."""
