"""The first stage: from a path, a name or a Python object to a `Raw`."""
