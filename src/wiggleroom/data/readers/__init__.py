"""One small reader for each format. Each returns a `Raw`, and leaves all checks of content to validation.

There are three ways in: `files` for a path, `named` for a name, and `memory` for a Python object.
"""
