"""The second stage: `roles` takes a source apart, and `describing` says what its rows and columns hold."""
