"""Finding flipped labels, beside cleanlab on the same pixels.

    python benchmarks/labels.py [DATA ...]

In 10,000 images, 5% of the labels are changed to another class at random. The score is average precision.
"""

import sys

import numpy as np
from cleanlab.rank import get_label_quality_scores
from common import flat
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from sklearn.neighbors import KNeighborsClassifier

import wiggleroom as wr

PEERS = {
    "logistic regression": LogisticRegression(max_iter=200),
    "the same, C = 0.01": LogisticRegression(C=0.01, max_iter=200),
    "10-NN": KNeighborsClassifier(10, weights="distance"),
    "30-NN": KNeighborsClassifier(30, weights="distance"),
}


def trial(x: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    chosen = random.permutation(len(x))[:10_000]
    x, flipped = x[chosen], np.arange(len(chosen)) < len(chosen) // 20
    given = (y[chosen] + flipped * random.integers(1, y.max() + 1, len(chosen))) % (y.max() + 1)
    scores = [wr.audit(np.rint(x * 255), given, only="labels", quiet=True).samples["label_score"]]
    for model in PEERS.values():
        scores.append(
            -get_label_quality_scores(given, cross_val_predict(model, x, given, cv=5, method="predict_proba"))
        )
    return [average_precision_score(flipped, score) for score in scores]


if __name__ == "__main__":
    print(f"| data | wiggleroom | {' | '.join(PEERS)} |\n|{' --- |' * (2 + len(PEERS))}")
    for source in sys.argv[1:] or ["fashion-mnist", "mnist"]:
        data = flat(source)
        columns = np.array([trial(*data, seed) for seed in range(3)]).T
        cells = (f"{column.mean():.3f} ({column.min():.3f} to {column.max():.3f})" for column in columns)
        print(f"| {source} | {' | '.join(cells)} |", flush=True)
