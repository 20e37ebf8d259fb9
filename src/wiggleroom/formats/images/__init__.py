"""Image files as pixels. `decoding` is the way in."""
