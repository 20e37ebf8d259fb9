"""Labelled data: one reader for each format, feeding one validation step.

`loading` picks one of the `readers`, which returns a `Raw`. `validate` makes `LabelledData` of that: it settles the
labels and the rows in use, has `tables` or `images` give numbers, and runs the steps in `features` on them.
`readers` may import `tables` and `images`, and those two import neither it nor each other.
"""
