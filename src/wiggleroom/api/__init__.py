"""The public functions and the public result, which join the layers below: measure, store and show."""
