"""The exact L2 search for nearest samples and nearest hulls."""
