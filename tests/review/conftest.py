import threading

import numpy as np
import pytest

import wiggleroom as wr
from tests.data import formats
from wiggleroom.results.store import Store
from wiggleroom.review.desk import Desk
from wiggleroom.review.server import listen

NAMES = np.array(["zero", "one", "two", "three"])


@pytest.fixture(scope="session")
def audited_photos(digits, tmp_path_factory):
    """Photos with eight wrong labels, a conflict, a group of copies, a leak and a blank one."""
    x, y = digits
    x, y = np.rint(x[y < 4] * 255).astype(np.uint8)[:300], y[y < 4][:300].copy()
    y[20:28] = (y[20:28] + 1) % 4
    x[1], x[44], x[48], x[60] = x[0], x[40], x[40], 0
    y[44] = y[48] = y[40]
    root = tmp_path_factory.mktemp("review")
    formats.class_folders(root / "photos" / "train", x[:280], NAMES[y[:280]])
    formats.class_folders(root / "photos" / "test", x[[100, *range(280, 300)]], NAMES[y[[100, *range(280, 300)]]])
    (root / "photos" / "train" / "one" / "broken.png").write_text("not audited")
    return wr.audit(root / "photos", against=root / "photos", only="labels,copies,outliers", quiet=True)


@pytest.fixture
def photos(audited_photos, tmp_path):
    return audited_photos.save(tmp_path / "result")


@pytest.fixture
def serve():
    """Serves a result folder on a free loopback port, and gives the server and its address."""
    servers = []

    def start(folder):
        server, address = listen(Desk(Store(folder).open(), Store(folder), ["wiggleroom", "clean"]), 0)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.append(server)
        return server, address

    yield start
    for server in servers:
        server.shutdown()
