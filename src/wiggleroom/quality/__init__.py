"""Estimates of what is wrong with samples: doubtful labels, copies and outliers. Arrays in, arrays out."""
