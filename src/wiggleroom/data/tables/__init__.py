"""Tables, in three stages.

A file becomes a `Table` (`formats` chooses the module for it). `roles` takes out the labels, ids and text to show.
During validation, `encoding` turns the columns that are left into numbers.
"""
