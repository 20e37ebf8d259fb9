"""`wiggleroom review`."""

import threading
import webbrowser
from pathlib import Path

from wiggleroom._core.errors import counted
from wiggleroom.cli.declaring import Moved, ResultFolder, with_flags
from wiggleroom.options.review import ReviewOptions


@with_flags
def review(result: ResultFolder, options: ReviewOptions, data: Moved = None) -> None:
    """Look at the findings in a browser, and keep, drop or relabel each sample.

    Example:
      wiggleroom review photos-audit
    """
    from wiggleroom._core import terminal
    from wiggleroom._core.files import check_writable
    from wiggleroom._core.progress import Progress
    from wiggleroom.cli.results import opened
    from wiggleroom.results.store import Store
    from wiggleroom.review.desk import Desk
    from wiggleroom.review.server import listen

    store = Store(result)
    audited = opened(store, data, options.threads, options.quiet)
    check_writable(store.path, "decisions")
    moved = ["--data", data] if data else []
    destination = _cleaned_name(audited.summary["data"]["name"])
    desk = Desk(audited, store, ["wiggleroom", "clean", result, *moved, "--decisions", "--write", destination])
    for problem in desk.decisions().problems:
        Progress().say(f"Warning: not applied from {store.decisions.path.name}: {problem}")
    server, address = listen(desk, options.port)
    progress = Progress(options.quiet)
    terminal.answer(address)
    progress.say(f"Each decision is saved at once in {store.decisions.path}. Press Ctrl-C when you are done.")
    if options.browser:
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
    server.serve_forever()  # It returns at Ctrl-C.
    made = counted(len({row for (row, _), _ in desk.decisions().made}), "sample")
    progress.say(f"\n{made} decided. To get the cleaned data:\n  {desk.next_command}")


def _cleaned_name(name: str) -> str:
    suffixes = "".join(Path(name).suffixes[-2 if name.endswith((".gz", ".bz2")) else -1 :])
    return f"{name.removesuffix(suffixes)}-cleaned{suffixes}"
