"""Labelled data: one reader for each format, feeding one validation step."""
