import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import wiggleroom as wr
from tests.cases import blobs


def test_audit_writes_its_folder_and_speaks_plainly(command, tmp_path):
    status, out, err = command("audit", "digits", "--details")
    assert status == 0 and "R* = 0.8671" in " ".join(out.split()) and "divided by 16" in err
    names = {path.name for path in (tmp_path / "digits-audit").iterdir()}
    assert {"summary.json", "samples.parquet", "suspects.csv", "report.html"} <= names
    status, out, err = command("audit", "digits", "--json", "--quiet")
    assert (status, err) == (0, "") and json.loads(out) == wr.open_audit("digits-audit").summary
    assert command("report", "digits-audit", "--figures", "plots", "--format", "svg")[0] == 0
    assert {path.stem for path in (tmp_path / "plots").iterdir()} == set(wr.figures(wr.open_audit("digits-audit")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.npz"], "no file or folder"),
        (["nan.npz"], "NaN"),
        (["damaged.npz"], "damaged"),
        (["digits", "--neighbors", 0], "--neighbors"),
        (["digits", "--only", "hul"], "--only"),
        (["digits", "--epsilon", "0.5"], "--epsilon"),
        (["digits", "--require", "x=1"], "--require"),
        (["digits", "--threads", 0], "--threads"),
        (["digits", "--split", "test"], "no splits"),
        (["digits", "--against", "good.npz"], "shape"),
        (["good.npz", "--only", "perception"], "needs images"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_result(arguments, cause, command, tmp_path):
    x, y = blobs(30)
    np.savez(tmp_path / "good.npz", x=x, y=y)
    np.savez(tmp_path / "nan.npz", x=x * np.nan, y=y)
    (tmp_path / "damaged.npz").write_bytes((tmp_path / "good.npz").read_bytes()[:-40])
    command("audit", "good.npz", "--out", "out", "--no-report")
    before = {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    status, out, err = command("audit", *arguments, "--out", "out", "--overwrite")
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert before == {path: path.read_bytes() for path in (tmp_path / "out").iterdir()}


def test_usage_errors_and_missing_results(command, tmp_path):
    assert command("audit")[0] == command("audit", "digits", "--nonsense")[0] == 2
    assert [command(name, "absent")[0] for name in ("clean", "report")] == [2, 2]
    assert not (tmp_path / "absent").exists()


def test_importing_is_light_and_silent():
    code = (
        "import sys, wiggleroom.cli; assert 'numpy' not in sys.modules;"
        "import wiggleroom as wr; wr.audit, wr.write_report, wr.perception, wr.models, wr.studies;"
        "assert not {'torch', 'dask', 'matplotlib.pyplot'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_run_killed_at_random_points_resumes_to_the_identical_result(tmp_path):
    x, y = blobs(12000, 24, 12)
    np.savez(tmp_path / "d.npz", x=x, y=y)
    expected, chance = wr.audit(tmp_path / "d.npz"), random.Random(0)
    arguments = [sys.executable, "-m", "wiggleroom", "audit", "d.npz", "--no-report", "--quiet", "--threads", "1"]

    def blocks():
        return sum(
            name.endswith(".npz") for *_, names in os.walk(tmp_path / "d-audit" / ".checkpoints") for name in names
        )

    for how, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGKILL, -9)):
        wanted = blocks() + chance.randint(1, 15)
        with subprocess.Popen(
            arguments, cwd=tmp_path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        ) as process:
            while blocks() < wanted and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(how)
        assert process.returncode == status
    subprocess.run(arguments, cwd=tmp_path, check=True)
    resumed = wr.open_audit(tmp_path / "d-audit")
    assert resumed.summary == expected.summary and blocks() == 0
    pd.testing.assert_frame_equal(resumed.samples, expected.samples, check_exact=True)
