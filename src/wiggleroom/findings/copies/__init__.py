"""Copies: vectors nominate a pair, and the inputs confirm it."""
