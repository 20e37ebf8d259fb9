"""The audit: its parts, and the pipeline that orders and caches them."""
