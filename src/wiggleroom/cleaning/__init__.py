"""From findings to cleaned data."""
