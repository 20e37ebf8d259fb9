import http.client
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import psutil
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

import wiggleroom as wr


def ask(address, path="", body=None, **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.netloc)
    headers = {"Content-Type": "application/json"} | {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", parts.path + path, body and json.dumps(body), headers)
    response = connection.getresponse()
    return response.status, response.read()


def dropping(row, **other):
    return {"name": "first", "changes": [{"row": row, "about": "label", "before": None, "after": ["drop", ""]} | other]}


def test_it_needs_the_token_and_a_local_host_name(photos, serve):
    _, address = serve(photos)
    bare = address.rsplit("/", 2)[0]
    for path in ("", "main.js", "api/findings", "api/data/0/small"):
        assert ask(address, path)[0] == ask(address, path, Host="localhost:9")[0] == 200
        assert ask(bare + "/", path)[0] == ask(bare + "/wrong/", path)[0] == 403
        assert ask(address, path, Host="localhost.example")[0] == ask(address, path, Host="a@localhost")[0] == 403
    assert ask(address, "api/decisions", dropping(0), Origin="http://site.example")[0] == 403
    assert ask(address, "api/decisions", dropping(0), Content_Type="text/plain")[0] == 415
    assert not (photos / "decisions.csv").exists()


def test_it_serves_only_the_audited_samples(photos, serve):
    _, address = serve(photos)
    result = wr.open_audit(photos)
    (skipped,) = result.samples.index[result.samples["status"] == "skipped"]
    picture = Image.open(io.BytesIO(ask(address, "api/data/3/large")[1]))
    np.testing.assert_allclose(np.asarray(picture.convert("L")) / 255, result.data.x[3])
    for path in (
        f"api/data/{skipped}/small",
        "api/data/9999/small",
        "api/data/samples?row=-1",
        "..%2Fserver.py",
        "summary.json",
    ):
        assert ask(address, path)[0] == 404
    bad = [dropping(int(skipped)), dropping("1"), dropping(1, after=["relabel", "no such"])]
    bad += [
        dropping(1, about="all"),
        dropping(1, about="leak", after=["relabel", "one"]),
        dropping(1, before=["keep", ""]),
    ]
    assert [ask(address, "api/decisions", body)[0] for body in bad] == [404, 400, 409, 409, 409, 409]
    assert not (photos / "decisions.csv").exists()


def test_the_evidence_is_the_nearest_samples_of_a_class(photos, serve):
    _, address = serve(photos)
    data = wr.open_audit(photos).data
    x = data.x.reshape(len(data), -1)
    for label in (data.y[5], "zero"):
        distances = np.where((data.y == label) & (np.arange(len(x)) != 5), cdist(x[[5]], x)[0], np.inf)
        found = json.loads(ask(address, f"api/data/nearest?row={data.rows[5]}&label={label}")[1])["samples"]
        assert [sample["row"] for sample in found] == data.rows[np.argsort(distances, kind="stable")[:4]].tolist()


def test_a_folder_of_format_1_can_be_reviewed(serve, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "compatibility" / "format-1-full", tmp_path / "old")
    _, address = serve(folder)
    queues = {queue[0]: queue[-1] for queue in json.loads(ask(address, "api/findings")[1])["queues"]}
    assert list(queues) == ["labels", "conflicts", "leaks"] and queues["leaks"] == [[[4], None, None, 2, None]]
    assert ask(address, "api/decisions", dropping(4))[0] == 204


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.parametrize("ending", ["SIGKILL", "SIGINT"])
def test_the_command_listens_on_loopback_and_an_answered_decision_is_on_disk(photos, ending):
    arguments = [sys.executable, "-m", "wiggleroom", "review", photos, "--no-browser", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        arguments, **pipes, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        try:
            address = process.stdout.readline().strip()
            assert {found.laddr.ip for found in psutil.Process(process.pid).net_connections()} == {"127.0.0.1"}
            assert ask(address, "api/decisions", dropping(2))[0] == 204
        finally:
            process.send_signal(getattr(signal, ending))
        said = process.stderr.read()
    assert (photos / "decisions.csv").read_text().splitlines()[1].split(",")[::2] == ["2", "drop", "label"]
    assert ending == "SIGKILL" or (process.returncode == 0 and "--decisions --write photos-cleaned" in said)


def test_a_port_in_use_gets_a_message(photos, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, message = command("review", photos, "--no-browser", "--port", taken.getsockname()[1])
    assert status == 2 and "--port 0" in message
