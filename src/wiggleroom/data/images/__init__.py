"""Image files as pixels: `stacking` runs `decoding` on each file, which takes its colours from `pixels`."""
