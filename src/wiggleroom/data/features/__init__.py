"""From an array of samples to the stored features, in this order: layout, missing, scaling, normalising, oddities."""
