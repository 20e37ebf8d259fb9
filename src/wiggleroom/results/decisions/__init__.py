"""decisions.csv: what people decided about samples. It belongs to them, so no audit ever replaces or removes it."""
