import numpy as np
import pytest
from scipy.stats import multinomial
from sklearn.linear_model import LogisticRegression

import wiggleroom as wr
from wiggleroom.models import probe
from wiggleroom.models.baseline import paired_interval
from wiggleroom.models.measuring import balanced_interval


@pytest.fixture
def result():
    random = np.random.default_rng(0)
    y = np.arange(300) % 3
    return wr.audit(np.eye(3)[y] * 2 + random.normal(0, 0.6, (300, 3)), y, only="linf", quiet=True)


@pytest.fixture
def models(result):
    x, y = result.data.x, result.data.y
    return {"old": LogisticRegression().fit(x, y), "new": LogisticRegression().fit(x * [1, 1, 0], y)}


def test_the_comparison_is_that_of_the_same_samples(result, models):
    probe(result, models, baseline="old", epsilon="l2:0.4", samples="all", quiet=True)
    found = result.summary["probe"]["models"]
    versus = found["new"]["versus_baseline"]
    right = {name: model.predict(result.data.x) == result.data.y for name, model in models.items()}
    assert "versus_baseline" not in found["old"] and versus["baseline"] == "old"
    assert result.probes["new"]["regressed"].tolist() == (right["old"] & ~right["new"]).tolist()
    assert versus["accuracy"]["regressed"] == np.sum(right["old"] & ~right["new"]) > 0
    assert versus["accuracy"]["difference"] == pytest.approx(right["new"].mean() - right["old"].mean())
    attacked = versus["attacks"][0]
    assert attacked["difference"] == pytest.approx(
        found["new"]["attacks"][0]["accuracy"] - found["old"]["attacks"][0]["accuracy"]
    )
    assert attacked["interval"][0] < attacked["difference"] < attacked["interval"][1] < 0


def test_an_earlier_baseline_lends_its_samples_and_its_attacks(result, models, tmp_path):
    together = probe(result, models, baseline="old", epsilon=["linf:0.1", "l2:0.4"], samples=80, seed=3, quiet=True)
    expected = together.summary["probe"]["models"]["new"]["versus_baseline"]
    result.save(tmp_path / "r")
    opened = wr.open_audit(tmp_path / "r", data=result.data)
    with pytest.raises(wr.RequirementError, match="regressed is"):
        gate = "probe.models.next.versus_baseline.attacks.0.regressed<=0"
        probe(opened, {"next": models["new"]}, baseline="old", epsilon="l2:0.4", require=gate, quiet=True)
    found = opened.summary["probe"]["models"]["next"]["versus_baseline"]
    assert (found["accuracy"], found["attacks"]) == (expected["accuracy"], expected["attacks"][1:])


def test_a_baseline_that_cannot_be_compared_is_refused_before_any_work(result, models):
    probe(result, {"old": models["old"]}, epsilon="l2:0.4", quiet=True)
    never = {"m": lambda batch: pytest.fail("It was called.")}
    with pytest.raises(wr.InputError, match=r"no standard attack at l2:0\.5.*--model old=SPEC"):
        probe(result, never, baseline="old", epsilon="l2:0.5")
    with pytest.raises(wr.InputError, match=r"'older'.*m.*old"):
        probe(result, never, baseline="older")
    with pytest.raises(wr.InputError, match="another model"):
        probe(result, never, baseline="m")


@pytest.mark.parametrize(("gain", "loss"), [(0.01, 0.01), (0.02, 0.1), (0.3, 0.2), (0.001, 0.05)])
def test_the_paired_interval_covers_the_true_difference(gain, loss):
    samples = 60
    counts = [(up, down, samples - up - down) for up in range(samples + 1) for down in range(samples + 1 - up)]
    chances = multinomial.pmf(counts, samples, [gain, loss, 1 - gain - loss])
    lows, highs = np.transpose([paired_interval(up, down, samples) for up, down, _ in counts])
    assert chances[(lows <= gain - loss) & (gain - loss <= highs)].sum() >= 0.94


def test_the_balanced_interval_covers_the_true_accuracy():
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [100, 20, 5])
    chances = np.array([0.95, 0.7, 0.5])
    lows, highs = np.transpose([balanced_interval(random.random(125) < chances[truth], truth) for _ in range(300)])
    assert np.mean((lows <= chances.mean()) & (chances.mean() <= highs)) >= 0.94 and np.median(highs - lows) < 0.4
