"""Writes cleaned data in the form in which it came."""
