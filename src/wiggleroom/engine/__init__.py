"""Plans and runs the parts of an audit. It names none of them."""
