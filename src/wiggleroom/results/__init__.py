"""What has been measured: its schema, the result in memory, the folder on disk, and gates."""
