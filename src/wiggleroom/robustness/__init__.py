"""How robust a classifier can be: the margins, the ceiling, the floor, and the verdict from them."""
