"""Every option, declared once. The Python keywords, the command's flags and their help all derive from these.

Nothing here imports NumPy, so that `wiggleroom --help` stays quick.
"""
