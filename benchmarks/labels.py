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

# Of a few settings of each peer, the best for each data set is reported.
PEERS = {
    "logistic regression": [LogisticRegression(C=strength, max_iter=200) for strength in (1, 0.01)],
    "k-NN": [KNeighborsClassifier(k, weights="distance") for k in (10, 30)],
}


def trial(x: np.ndarray, y: np.ndarray, seed: int) -> list[float]:
    random = np.random.default_rng(seed)
    chosen = random.permutation(len(x))[:10_000]
    x, flipped = x[chosen], np.arange(len(chosen)) < len(chosen) // 20
    given = (y[chosen] + flipped * random.integers(1, y.max() + 1, len(chosen))) % (y.max() + 1)
    scores = [wr.audit(np.rint(x * 255), given, only="labels", quiet=True).samples["label_score"]]
    for model in (model for models in PEERS.values() for model in models):
        scores.append(
            -get_label_quality_scores(given, cross_val_predict(model, x, given, cv=5, method="predict_proba"))
        )
    return [average_precision_score(flipped, score) for score in scores]


if __name__ == "__main__":
    print(f"| data | wiggleroom | {' | '.join(f'cleanlab, {name}' for name in PEERS)} |\n| --- | --- | --- | --- |")
    for source in sys.argv[1:] or ["fashion-mnist", "mnist"]:
        data = flat(source)
        ours, *others = np.array([trial(*data, seed) for seed in range(3)]).T
        columns = [ours, max(others[:2], key=np.mean), max(others[2:], key=np.mean)]
        print(
            f"| {source} | {' | '.join(f'{c.mean():.3f} ({c.min():.3f} to {c.max():.3f})' for c in columns)} |",
            flush=True,
        )
