"""One module or folder for each format: how it is recognised, read, written back and checked.

A reader gives a `Table`, or a `Raw` with arrays or photos, and judges no content. A writer makes the changes of an
`Edit` and keeps all else. A check reads both files afresh, and shares no code with the writer.

`tables` lists the formats of tables, and `table_checking` checks any of them. Libraries that only one format needs are
imported where they are used.
"""
