"""Photos and text as features, and the cache of those."""
