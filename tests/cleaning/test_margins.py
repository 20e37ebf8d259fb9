import numpy as np
import pytest

import wiggleroom as wr
from tests import naive
from tests.cases import blobs


@pytest.mark.parametrize(
    ("asked", "gate"),
    [
        (["--epsilon", "l2:0.9"], "l2.min_distance>=1.8001"),
        (["--epsilon", "linf:5/16"], "linf.min_distance>=0.626"),
        (["--steps", 55], "perception.conceptual_margin>=55"),
    ],
)
def test_auditing_again_after_clean_shows_the_margin(asked, gate, command):
    assert command("audit", "digits", "--no-report", "--exclude", 5, "--require", gate)[0] == 1
    assert command("clean", "digits-audit", *asked, "--protect", 8)[0] == 0
    assert (
        command(
            "audit", "digits", "--no-report", "--exclude", "digits-audit/drop.csv", "--out", "b", "--require", gate
        )[0]
        == 0
    )
    after = wr.open_audit("b")
    assert after.summary["data"]["class_sizes"]["8"] == 174 and after.samples["status"][5] == "excluded"


def test_clean_is_smallest_for_two_classes_and_spares_a_rare_one(capsys):
    x, y = blobs(14, 2, 2, seed=3)
    conflicts = (naive.distances(x) <= 3) & np.not_equal.outer(y, y)
    dropped = wr.clean(wr.audit(x, y), epsilon="l2:1.5")
    assert (
        len(dropped) == dropped.attrs["margins"][0]["lower_bound"] == 14 - naive.largest_independent_set(conflicts) > 0
    )

    result = wr.audit(np.random.default_rng(0).random((1000, 2)), np.arange(1000) < 10)
    assert wr.clean(result, epsilon="l2:0.02").attrs["by_class"]["True"]["dropped"] == 0
    assert wr.clean(result, epsilon="l2:0.02", balance=False, quiet=True).attrs["by_class"]["True"]["dropped"] > 7
    assert "Class 'True' loses" in capsys.readouterr().err
    with pytest.raises(wr.InputError, match="protected classes"):
        wr.clean(result, epsilon="l2:0.02", protect=[True, False])
