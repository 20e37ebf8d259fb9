"""What a probe measures of one model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from wiggleroom._core.errors import InputError
from wiggleroom._core.exact import clopper_pearson
from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Array, Arrays, Json
from wiggleroom.adapters.backends import torch_module
from wiggleroom.adapters.model import Model
from wiggleroom.auditing.against import training_labels
from wiggleroom.auditing.evidence import spaced_links, thumbnails
from wiggleroom.auditing.result import AuditResult
from wiggleroom.auditing.settings import Epsilon
from wiggleroom.data.dataset import Dataset
from wiggleroom.models import doppelgangers
from wiggleroom.models.attacks import ATTACK_STEPS, attack, ball
from wiggleroom.models.fooling import fool

_MOST_CANDIDATES = 100
_TOP_CANDIDATES = 10
_SHOWN_LINKS = 10


@dataclass(frozen=True)
class Plan:
    result: AuditResult
    held: Dataset | None
    samples: int | None
    epsilons: tuple[Epsilon, ...]
    draws: int
    seed: int
    force: bool
    progress: Progress

    def choose(self, count: int) -> Array:
        return np.sort(np.random.default_rng(self.seed).permutation(count)[: self.samples])


class Probe:
    """One model's measurements: `summary`, the per-sample `tables`, and the `arrays` that the report shows."""

    def __init__(self, name: str, model: Model, plan: Plan) -> None:
        self._name = name
        self._model = model
        self._plan = plan
        self._data = plan.result.data
        self._set = self._data if plan.held is None else plan.held
        self._chosen = plan.choose(len(self._set))
        self._truth = training_labels(self._data, self._set)[self._chosen]
        self._bounds = (0.0, 1.0) if self._data._is_picture else None
        self._columns: dict[str, Any] = {
            "set": "training" if plan.held is None else "held-out",
            "index": self._set.rows[self._chosen],
        }
        self._alignment: Any = None
        self.summary = model.describe()
        self.arrays = Arrays()
        self._own = np.concatenate([model.predict(x)[0] for _, x in self._batches(self._set, self._chosen, "accuracy")])
        self._right = (model.classes_of[self._own] == self._truth) & (self._truth >= 0)
        self._accuracy()

    def run(self) -> None:
        model = self._model
        result = self._plan.result
        left_out = []
        observer = result._observer
        has_hull = "hull" in result.summary
        if has_hull:
            self.summary["critical"] = {kind: self._critical(kind) for kind in ("local", "global")}
        else:
            left_out.append("critical points and DeepFool alignment: the audit has no hull part")
        if observer is not None and self._set._is_picture:
            self.summary["perception"] = {"observer": observer.name} | self._flips()
            if model.differentiable or model.affine is not None:
                self.summary["perception"] |= self._depths()
        else:
            left_out.append("flip rate and latent depth: the data is not images in [0, 1]")
        if model.differentiable:
            self.summary["attacks"] = [self._attacked(epsilon) for epsilon in self._plan.epsilons]
            self.summary |= {"deepfool": self._deepfool()} if has_hull else {}
        else:
            depth = (
                "" if "latent_depth" in self.summary.get("perception", {}) else ", the attacked share and latent depth"
            )
            left_out.append(f"attacks, DeepFool{depth}: the model has no gradients")
        self.summary["left_out"] = left_out

    def table(self) -> Any:
        """Rows for the accuracy sample and then, with a `status`, rows for the DeepFool sample."""
        return pd.concat([pd.DataFrame(self._columns), self._alignment], ignore_index=True)

    def _batches(self, data: Dataset, positions: Array, title: str) -> Iterator[tuple[slice, Array]]:
        with self._plan.progress.bar(f"{self._name}: {title}", len(positions)) as advance:
            for start in range(0, len(positions), self._model.batch_size):
                some = slice(start, start + self._model.batch_size)
                yield some, data._take(positions[some], np.float64)
                advance(len(positions[some]))

    def _accuracy(self) -> None:
        right = self._right
        count = len(self._right)
        present = np.unique(self._truth)
        balanced = np.mean([right[self._truth == label].mean() for label in present])
        chance = 1 / len(self._data.classes)
        if balanced < min(chance + 0.15 * (1 - chance), 3 * chance + count**-0.5) and not self._plan.force:
            used = self.summary["preprocessing"]
            raise InputError(
                f"Its accuracy is near chance: {right.mean():.1%}, or {balanced:.1%} with the classes weighted "
                f"alike, where guessing gives {chance:.1%}. Likely causes: the class order (--classes), the "
                f"normalisation (--normalize), the layout (--layout, now {used['layout']}) or untrained weights "
                "(--weights). --force goes on."
            )
        self._columns |= {"predicted": [self._model.label(column) for column in self._own], "correct": right}
        self.summary |= {
            "set": self._columns["set"],
            "samples": count,
            "seed": self._plan.seed,
            "accuracy": right.mean(),
        }
        self.summary |= {"accuracy_interval": clopper_pearson(int(right.sum()), count), "balanced_accuracy": balanced}

    def _attacked(self, epsilon: Epsilon) -> Json:
        model = self._model
        held = self._right.copy()
        for some, x in self._batches(self._set, self._chosen, f"attack at {epsilon}"):
            start = model.tensor(x)
            region = ball(start, epsilon.norm, float(epsilon.radius), self._bounds)
            held[some] &= (
                ~attack(model.logits, start, torch_module().as_tensor(self._own[some]).to(start.device), region)[0]
                .cpu()
                .numpy()
            )
        return epsilon.summary() | {"accuracy": held.mean(), "bound": "upper", "steps": ATTACK_STEPS}

    def _critical(self, kind: str) -> Json:
        points = self._plan.result.critical_points(kind)
        chosen = self._plan.choose(len(points))
        summary: Json = {"pairs": len(points), "probed": len(chosen)}
        changed = np.zeros(len(chosen), bool)
        confidence = np.zeros(len(chosen))
        for some, x in self._batches(
            self._data, np.searchsorted(self._data.rows, points.samples[chosen]), f"{kind} critical points"
        ):
            label, confidence[some] = self._model.predict(points[chosen[some]])
            changed[some] = label != self._model.predict(x)[0]
        for name, group in (("unchanged", ~changed), ("changed", changed)) if len(chosen) else ():
            sure = confidence[group] if group.any() else np.array([np.nan])
            summary[name] = {"share": group.mean(), "confidence_mean": sure.mean(), "confidence_std": sure.std()}
        return summary

    def _deepfool(self) -> Json:
        """On training samples, since only they have projections."""
        model = self._model
        data = self._data
        nearest = self._plan.result.critical_points("nearest")
        chosen = self._plan.choose(len(data))
        random = np.random.default_rng(self._plan.seed)
        candidates = None if len(model.classes_of) <= _MOST_CANDIDATES else _TOP_CANDIDATES
        status = np.full(len(chosen), "misclassified", object)
        distance, cosine, baseline = np.full((3, len(chosen)), np.nan)
        for some, x in self._batches(data, chosen, "DeepFool"):
            right = np.flatnonzero(model.classes_of[model.predict(x)[0]] == data._labels[chosen[some]])
            if not len(right):
                continue
            rows = right + some.start
            start = model.tensor(x[right])
            points, reach, found = (
                part.cpu() for part in fool(model.logits, start, self._bounds, candidates=candidates)
            )
            towards = nearest[chosen[rows]] - x[right]
            status[rows] = np.where(
                found.numpy(), np.where(nearest.distances[chosen[rows]] > 0, "ok", "inside hull"), "failed"
            )
            distance[rows] = np.where(found.numpy(), reach.double().numpy(), np.nan)
            cosine[rows] = _cosine((points - start.cpu()).double().numpy(), towards)
            baseline[rows] = _cosine(random.normal(size=towards.shape), towards)
        ok = status == "ok"
        rooms = self._plan.result.samples.loc[data.rows[chosen]]
        cosine[~ok] = baseline[~ok] = np.nan
        columns = {"status": status, "boundary_distance": distance, "cosine": cosine, "random_cosine": baseline}
        halves = {
            "hull_room": rooms["hull_distance"].to_numpy() / 2,
            "neighbor_room": rooms["l2_distance"].to_numpy() / 2,
        }
        self._alignment = pd.DataFrame({"set": "training", "index": data.rows[chosen], **columns, **halves})
        good = self._alignment[ok]
        return {
            "set": "training",
            "samples": len(chosen),
            "candidates": candidates or len(model.classes_of),
            **{
                name.replace(" ", "_"): np.sum(status == name)
                for name in ("ok", "misclassified", "failed", "inside hull")
            },
            **{
                f"median_{name}": good[name].median()
                for name in ("cosine", "random_cosine", "boundary_distance", *halves)
            },
            "positive_share": (good["cosine"] > 0).mean(),
            "beyond_hull_room_share": (good["boundary_distance"] >= good["hull_room"]).mean(),
        }

    def _flips(self) -> Json:
        observer = self._plan.result._observer
        random = np.random.default_rng(self._plan.seed)
        plan = self._plan
        assert observer is not None
        batches = self._batches(self._set, self._chosen, "Doppelgängers")
        counts = np.concatenate(
            [doppelgangers.flips(self._model, observer, x, self._own[some], plan.draws, random) for some, x in batches]
        )
        self._columns["flip_share"] = counts / plan.draws
        return doppelgangers.flip_summary(counts, plan.draws)

    def _depths(self) -> Json:
        model = self._model
        observer = self._plan.result._observer
        depth = np.empty(len(self._chosen))
        assert observer is not None
        shown: tuple[float, int, Array, Array] | None = None
        for some, x in self._batches(self._set, self._chosen, "latent depth"):
            depth[some], witness = doppelgangers.latent_depths(model, observer, x, self._own[some])
            # Show a chain that is short enough to follow, from a sample that the model gets right.
            awkward = np.where(np.isfinite(depth[some]), np.abs(depth[some] - 4) + 1000 * ~self._right[some], np.inf)
            if awkward.min() < (np.inf if shown is None else shown[0]):
                best = int(awkward.argmin())
                shown = awkward.min(), some.start + best, x[best], witness[best]
        depth[self._columns["flip_share"] > 0] = 0  # A random draw is a witness too.
        if shown is not None:
            chain, labels = doppelgangers.labelled_chain(model, observer, *shown[2:])
            links = spaced_links(len(chain) - 1, _SHOWN_LINKS)
            self.arrays = {"chain": thumbnails(chain[links], self._data), "chain_links": links}
            self.arrays |= {
                "chain_labels": np.array([model.label(c) for c in labels[links]]),
                "chain_row": self._columns["index"][shown[1]],
            }
        self._columns["latent_depth"] = depth
        known = np.where(np.isnan(depth), np.inf, depth)
        return {
            "attacked_share": np.mean(depth == 0),
            "latent_depth": {
                "exact": model.affine is not None,
                "found": np.isfinite(depth).sum(),
                "min": known.min(),
                "median": np.quantile(known, 0.5, method="higher"),
            },
        }


def _cosine(a: Array, b: Array) -> Array:
    a = a.reshape(len(a), -1)
    b = b.reshape(len(b), -1)
    with np.errstate(invalid="ignore"):
        return np.asarray((a * b).sum(axis=1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))
