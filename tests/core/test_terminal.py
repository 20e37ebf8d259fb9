"""Names and texts of the data stay text in a terminal, and commands paste as they are printed."""

import ast
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import wiggleroom as wr
from tests.data import formats
from wiggleroom._core import terminal as shell
from wiggleroom._core.progress import Progress
from wiggleroom._core.terminal import printable

CODES = "\x1b[2J\x9b\x07\r\u202e"
SOURCE = Path(wr.__file__).parent
on_posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such file names, and no bash")


def is_harmless(text):
    return not set(text) & set("\x1b\x9b\x07\r\u202e")


@on_posix
def test_file_names_stay_text_in_notes_the_verdict_and_the_next_command(command, tmp_path):
    pixels = np.random.default_rng(0).integers(0, 255, (12, 8, 8), np.uint8)
    pixels[1] = pixels[0]
    root = formats.class_folders(tmp_path / f"p{CODES}", pixels, np.array(["cat", f"dog{CODES}"] * 6))
    (root / "cat" / f"n{CODES}.txt").touch()
    (root / "cat" / f"m{CODES}.png").touch()
    status, out, err = command("audit", root, "--only", "copies", "--no-report", "--details")
    assert status == 0 and is_harmless(out + err) and r"n\x1b[2J\x9b\x07 \u202e.txt" in err
    assert r"wiggleroom review $'p\x1b[2J" in out
    assert is_harmless(repr(wr.open_audit(f"p{CODES}-audit")))


def test_names_of_columns_stay_text_in_errors(command, tmp_path):
    (tmp_path / "t.csv").write_text("a\x1b[2J,b\x07\n1,p\n2,q\n3,p\n4,q\n")
    status, _, err = command("audit", "t.csv")
    assert status == 2 and is_harmless(err) and r"The columns are a\x1b[2J, b\x07" in err
    with pytest.raises(wr.InputError) as raised:
        wr.load(tmp_path / "t.csv")
    assert is_harmless(str(raised.value)) and "\n" in str(raised.value)


def test_the_title_of_a_bar_stays_text(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Progress().bar("model\x1b[2J", 2) as advance:
        advance(1)
    drawn = capsys.readouterr().err
    assert r"model\x1b[2J" in drawn and "\x1b[2J" not in drawn


def test_every_script_passes_unchanged():
    text = "größe 非常に می\u200cخواهم 👩\u200d💻 a\\b"
    assert printable(text) == text


def test_nothing_prints_but_through_the_terminal_module():
    found = set()
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            called = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
            writes = called.startswith(("sys.stdout.", "sys.stderr.", "traceback.print", "warnings.warn"))
            if writes or called.rpartition(".")[2] in ("print", "pprint", "echo", "secho", "Console"):
                found.add((path.relative_to(SOURCE).as_posix(), ast.unparse(node)))
    harmless = {("_core/progress.py", "Console(stderr=True)")}
    assert {place for place, _ in found - harmless} == {"_core/terminal.py"}


@on_posix
@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash")
def test_bash_reads_back_the_words_of_a_command():
    words = ["plain", "", "two words", "it's $HOME", "a>=1", f"it's \\ {CODES}a\nb", os.fsdecode(b"caf\xe9")]
    line = printable(shell.quoted("printf", "%s\\0", *words))
    read = subprocess.run(["bash", "-c", line], capture_output=True, check=True).stdout
    assert read.split(b"\0")[:-1] == list(map(os.fsencode, words))


def test_on_windows_a_command_has_that_system_s_quotes(monkeypatch):
    monkeypatch.setattr(shell, "_IS_WINDOWS", True)
    line = shell.command("audit", "C:\\my data\\", "R&D.csv", "--require", "l2.min>=1", "D:\\a.csv", '5" nail')
    assert line == r'wiggleroom audit "C:\my data\\" "R&D.csv" --require "l2.min>=1" D:\a.csv "5"" nail"'
