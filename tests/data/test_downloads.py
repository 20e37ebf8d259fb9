import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

import wiggleroom as wr
from tests.data import formats
from wiggleroom.data.sources import named

X = np.random.default_rng(0).integers(0, 256, (6, 5, 5), np.uint8)


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A loopback server in the publisher's place. The checksums are those of its files."""
    monkeypatch.setattr(named, "_PAUSES", (0, 0))
    folder = formats.idx_folder(tmp_path / "site" / "mnist", X, np.arange(6) % 2, packed=True)
    sums = {
        name: hashlib.md5((folder / name).read_bytes()).hexdigest() for name in named.REMOTES["mnist"].splits["train"]
    }
    monkeypatch.setitem(named.REMOTES["mnist"].splits, "train", sums)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WIGGLEROOM_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield folder
        server.shutdown()


def test_a_download_is_checked_and_cached(served):
    np.testing.assert_array_equal(wr.load("mnist").x, X / 255)
    for file in served.iterdir():
        file.unlink()
    assert len(wr.load("mnist")) == 6


def test_a_wrong_checksum_leaves_nothing_behind(served, tmp_path):
    (served / "train-images-idx3-ubyte.gz").write_bytes(b"something else")
    with pytest.raises(wr.InputError, match="checksum is wrong"):
        wr.load("mnist")
    assert not list((tmp_path / "cache" / "mnist").iterdir())


def test_a_failed_download_says_which_files_to_place_where(served, tmp_path):
    with pytest.raises(wr.InputError, match=f"Place train_32x32.mat in {tmp_path / 'cache' / 'svhn'}"):
        wr.load("svhn")


@pytest.mark.parametrize("fault", ["busy", "garbled"])
def test_a_download_that_fails_once_is_tried_again(served, monkeypatch, fault):
    serve = SimpleHTTPRequestHandler.do_GET

    def fail_once(handler):
        monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", serve)
        handler.send_response(503 if fault == "busy" else 200)
        handler.end_headers()

    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", fail_once)
    np.testing.assert_array_equal(wr.load("mnist").x, X / 255)


@pytest.mark.parametrize("mirror", ["127.0.0.1/data", "/srv/mirror", "http://"])
def test_a_mirror_that_is_no_address_is_named(mirror, monkeypatch):
    monkeypatch.setenv("WIGGLEROOM_MIRROR", mirror)
    with pytest.raises(wr.InputError, match="WIGGLEROOM_MIRROR is a bad address"):
        wr.load("mnist")
