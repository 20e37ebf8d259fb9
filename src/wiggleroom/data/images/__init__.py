"""Image files as pixels: `stacking` runs `decoding` on each file, which `pictures` hands to a decoder."""
