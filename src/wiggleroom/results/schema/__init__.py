"""The typed records of the summary. Each part of an audit declares its own, in its own module."""
