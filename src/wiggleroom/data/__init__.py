"""From a format's rows to labelled samples, in three stages that `loading` enters once each.

1. `sources` reads: it finds the files, and has their format give a `Raw`.
2. `columns` describes: which part is the label or the id, which rows are used, and what kind each column is.
3. `features` makes the numbers that are measured, and gives `LabelledData`.
"""
