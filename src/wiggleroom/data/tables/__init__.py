"""Tables: their files, their columns, and their cells as features."""
