"""A reader who does what a page says, in the current folder and in this process."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import threading
import tomllib
from pathlib import Path
from unittest import mock
from urllib.request import ProxyHandler, build_opener

from tests.manual import downloads
from tests.manual.pages import ROOT, File, steps
from wiggleroom.review import server as review_server


class Reader:
    """`command` runs wiggleroom as the fixture does. The folder `data` supplies the downloads."""

    def __init__(self, command, data=None):
        self._command = command
        self._data = data

    def follow(self, text):
        """Yields each block of commands with what it printed."""
        for step in steps(text):
            if isinstance(step, File):
                Path(step.name).parent.mkdir(parents=True, exist_ok=True)
                Path(step.name).write_text(step.content, "utf-8")
            else:
                yield step, "".join(map(self._type, step.lines))

    def _type(self, line):
        program, *arguments = shlex.split(line, comments=True)
        if "pip install" in line:
            _check_extras(line)
        elif program in ("git", "curl"):
            downloads.place(arguments[-1], self._data)
        elif program == "python":
            with mock.patch("sys.argv", arguments), mock.patch("sys.path", [str(Path.cwd()), *sys.path]):
                runpy.run_path(arguments[0], run_name="__main__")
        elif Path(program).name == "wiggleroom":
            return self._review(arguments) if arguments[0] == "review" else self._run(line, arguments)
        else:
            return subprocess.run(["bash", "-c", line], check=True, stdout=subprocess.PIPE, text=True).stdout
        return ""

    def _run(self, line, arguments):
        with mock.patch.dict(os.environ, COLUMNS="100"):
            status, said, errors = self._command(*arguments)
        expected = re.search(r"# exits with (\d+)", line)
        assert status == (int(expected[1]) if expected else 0), f"{line}\n{said}{errors}"
        return said + (errors.splitlines(keepends=True)[-1] if status else "")

    def _review(self, arguments):
        """The browser loads the findings, and then the server is stopped."""
        listen, servers, loaded = review_server.listen, [], threading.Event()

        def listening(*given):
            servers.append(listen(*given))
            return servers[0]

        def browse(address):
            try:
                with build_opener(ProxyHandler({})).open(f"{address}api/findings"):
                    loaded.set()
            finally:
                servers[0][0].shutdown()

        with mock.patch.object(review_server, "listen", listening), mock.patch("webbrowser.open", browse):
            status, _, errors = self._command(*arguments)
        assert status == 0 and loaded.is_set(), errors
        return ""


def _check_extras(line):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    for names in re.findall(r"\[([\w,]+)\]", line):
        assert set(names.split(",")) <= set(extras), line
