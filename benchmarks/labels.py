"""Finding wrong labels, beside cleanlab on the same features.

    WIGGLEROOM_TEST_DATA=FOLDER python benchmarks/labels.py [cifar10n] [banking77] [fashion-mnist]

The peer is cleanlab's self-confidence on cross-validated logistic regression, at whichever C and scaling find the
errors best. Our method and its constants were chosen on other rows than these.
"""

import os
import sys
import tarfile
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from cleanlab.rank import get_label_quality_scores
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict

import wiggleroom as wr

STRENGTHS = (0.1, 0.3, 1, 3, 10, 30, 100)
BANDS = {"0.4 to 0.6": (0.4, 0.6), "0.85 to 0.95": (0.85, 0.95), "over 0.5": (0.5, 1), "over 0.9": (0.9, 1)}


class Trial(NamedTuple):
    name: str
    data: wr.Dataset
    wrong: np.ndarray


def shared(name: str) -> Path:
    return Path(os.environ["WIGGLEROOM_TEST_DATA"], name)


def flipped(labels: np.ndarray) -> np.ndarray:
    """With 5% changed to another class at random."""
    random = np.random.default_rng(0)
    classes, numbers = np.unique(labels, return_inverse=True)
    changed = random.permutation(len(labels)) < len(labels) // 20
    return classes[(numbers + changed * random.integers(1, len(classes), len(labels))) % len(classes)]


def cifar10n() -> Iterator[Trial]:
    table = pd.read_csv(shared("cifar10n.csv.gz")).head(6000)
    with tempfile.TemporaryDirectory() as scratch, tarfile.open(shared("cifar10-jpeg.tar.xz")) as archive:
        wanted = {f"cifar10-jpeg/{file}" for file in table["file"]}
        archive.extractall(scratch, (member for member in archive if member.name in wanted), filter="data")
        for kind in ("aggregate", "random1", "worst"):
            table[["file", kind]].to_csv(labels := Path(scratch, "labels.csv"), index=False)
            data = wr.load(Path(scratch, "cifar10-jpeg"), labels, split="none", embed="facebook/dinov2-small", size=112)
            yield Trial(f"CIFAR-10N, `{kind}`", data, (table[kind] != table["original"]).to_numpy())


def banking77() -> Iterator[Trial]:
    table = pd.read_csv(shared("banking77.csv.gz"))
    table = table.iloc[np.random.default_rng(0).permutation(len(table))[:6000]]
    given = flipped(table["category"].to_numpy(str))
    data = wr.load(table["text"].tolist(), given, embed="sentence-transformers/all-MiniLM-L6-v2")
    yield Trial("Banking77", data, given != table["category"].to_numpy(str))


def fashion_mnist() -> Iterator[Trial]:
    clean = wr.load("fashion-mnist", exclude="10000-59999")
    given = flipped(clean.y)
    yield Trial("Fashion-MNIST's pixels", wr.load(clean.x, given), given != clean.y)


def peer(trial: Trial) -> tuple[float, str]:
    """The best average precision, and what gave it. Scaling all features alike is the same as another C."""
    labels = np.unique(trial.data.y, return_inverse=True)[1]
    centred = trial.data.x.reshape(len(labels), -1).astype(np.float32)
    centred -= centred.mean(axis=0)
    scores = {}
    for scaling, x in {"centred": centred, "standardised": centred / np.maximum(centred.std(axis=0), 1e-6)}.items():
        x = x / np.sqrt(np.square(x).sum(axis=1).mean())
        for strength in STRENGTHS:
            model = LogisticRegression(C=strength, max_iter=300)
            quality = get_label_quality_scores(
                labels, cross_val_predict(model, x, labels, cv=5, method="predict_proba")
            )
            scores[f"{scaling}, C = {strength}"] = average_precision_score(trial.wrong, -quality)
    best = max(scores, key=scores.__getitem__)
    return scores[best], best


def share_wrong(wrong: np.ndarray) -> str:
    return f"{wrong.mean():.0%} of {len(wrong):,}" if len(wrong) else "none"


def main() -> None:
    warnings.simplefilter("ignore")
    sets = {"cifar10n": cifar10n, "banking77": banking77, "fashion-mnist": fashion_mnist}
    print("| data | `doubt` | cleanlab | wrong labels | estimated |\n|" + " --- |" * 5)
    calibration = []
    for name in sys.argv[1:] or sets:
        for trial in sets[name]():
            result = wr.audit(trial.data, only="labels", quiet=True)
            ours = average_precision_score(trial.wrong, result.samples["doubt"])
            theirs, setting = peer(trial)
            counts = f"{trial.wrong.sum():,} | {result.summary['labels']['estimated_errors']:,}"
            print(f"| {trial.name} | {ours:.3f} | {theirs:.3f} ({setting}) | {counts} |", flush=True)
            shares = [share_wrong(trial.wrong[result.samples["doubt"].between(*band)]) for band in BANDS.values()]
            calibration.append(f"| {trial.name} | {' | '.join(shares)} |")
    print(f"\n| really wrong, at a doubt of | {' | '.join(BANDS)} |\n|" + " --- |" * 5, *calibration, sep="\n")


if __name__ == "__main__":
    main()
