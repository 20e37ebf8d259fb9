"""One small reader for each format. Each returns a `Raw`, and leaves all checks of content to validation."""
