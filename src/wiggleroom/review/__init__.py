"""The local page on which people look at findings and decide."""
