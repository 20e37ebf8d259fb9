"""Short lists of the nearest samples, whatever their class."""
