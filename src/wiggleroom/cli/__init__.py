"""The `wiggleroom` command. Its modules import the library only when a command runs, to keep --help quick."""

from wiggleroom.cli.app import main

__all__ = ["main"]
