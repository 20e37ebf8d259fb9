"""Runs the parts of an audit over a Dataset; the result and its folder."""
