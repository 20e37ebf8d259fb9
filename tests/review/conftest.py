import shutil
import threading

import numpy as np
import pytest

import wiggleroom as wr
from tests.data import formats
from tests.review.link import Link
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
    wr.audit(root / "photos", against=root / "photos", only="labels,copies,outliers", out=root / "out", quiet=True)
    return root / "out"


@pytest.fixture
def photos(audited_photos, tmp_path):
    return shutil.copytree(audited_photos, tmp_path / "result")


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


@pytest.fixture
def connect():
    """Gives a slow link to an address."""
    links = []

    def start(address):
        links.append(Link(address, delay=0.02))
        threading.Thread(target=links[-1].serve_forever, args=(0.02,), daemon=True).start()
        return links[-1]

    yield start
    for link in links:
        link.flow()
        link.shutdown()
        link.server_close()


@pytest.fixture
def visit(browser):
    """Opens a tab. Afterwards no tab may have had a script error, a pop-up, or a request to elsewhere."""
    context, faults = browser.new_context(viewport={"width": 1200, "height": 800}), []

    def open_tab(address):
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        page.goto(address)
        page.wait_for_selector("body[aria-busy=false]")
        return page

    yield open_tab
    context.close()
    assert faults == []
