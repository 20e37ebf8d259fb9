"""What every study works with: the data at the chosen scale, the protocol, and the store of finished runs."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from wiggleroom import __version__
from wiggleroom._core.errors import InputError
from wiggleroom._core.files import replacing
from wiggleroom._core.progress import Progress
from wiggleroom._core.types import Array, Json
from wiggleroom.adapters.backends import is_module, tensor_of, torch_module
from wiggleroom.auditing.against import training_labels
from wiggleroom.auditing.folder import strict, to_json
from wiggleroom.auditing.result import AuditResult
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.loading import read_held_out
from wiggleroom.data.options import NoSplitError
from wiggleroom.studies.training import Images, Threat, seeded, train

MOST_TESTED = 10_000
MOST_ATTACKED = 1000


@dataclass(frozen=True)
class Protocol:
    epochs: int
    runs: int
    samples: int | None
    width: int
    attack_steps: int
    seed: int


def held_out_set(result: AuditResult) -> tuple[Dataset, str]:
    if result.against is not None:
        return result._set("against"), "the audit's held-out set"
    data = result.data
    if (
        data._source is not None
        and data._source["options"]["split"] != "test"
        and not data._source["options"]["labels"]
    ):
        try:
            source = data._source.get("name") or data._source["path"]
            return read_held_out(source, data._transform, result._reading, {"split": "test"}), "the source's test split"
        except NoSplitError:
            pass
    raise InputError(
        "A study needs a test set, and the audit has none, nor its source a test split. Audit with --against DATA."
    )


def least_hull_distance(result: AuditResult) -> float:
    """R*, conflicting duplicates aside."""
    return float((result.summary.get("without_conflicts") or result.summary)["hull"]["min_distance"])


def spread(values: Any) -> Json:
    """Over runs, which lie along the first axis. Undefined values stay undefined."""
    runs = np.array(values, np.float64)
    return {"mean": runs.mean(axis=0), "min": runs.min(axis=0), "max": runs.max(axis=0)}


class Experiment:
    def __init__(
        self, result: AuditResult, protocol: Protocol, factory: Callable[[], Any], device: Any, progress: Progress
    ) -> None:
        self.result = result
        self.protocol = protocol
        self.device = device
        self.progress = progress
        self._factory = factory
        self.data = result.data
        self.held, self._held_name = held_out_set(result)
        random = np.random.default_rng(protocol.seed)
        self.chosen = random.permutation(len(self.data))[: protocol.samples]  # Shuffled, so any prefix is a sample.
        self.train = Images.of(self.data._take(self.chosen), self.data._labels[self.chosen])
        self.tested = random.permutation(len(self.held))[:MOST_TESTED]
        self.test = Images.of(self.held._take(self.tested), training_labels(self.data, self.held)[self.tested])
        self._advance: Callable[[float], None] = lambda _: None
        with seeded(protocol.seed, device):
            self._network = _signature(self.network(), self.train.x[:2].to(device), len(self.data.classes))

    def describe(self) -> Json:
        sizes = {
            "samples": len(self.chosen),
            "test_samples": len(self.tested),
            "attacked_samples": min(len(self.tested), MOST_ATTACKED),
        }
        return vars(self.protocol) | sizes | {"test_set": self._held_name, "device": str(self.device)}

    def network(self) -> Any:
        network = self._factory()
        if not is_module(network):
            raise InputError(f"The model factory must return a torch module, not a {type(network).__name__}.")
        return network.to(self.device)

    def threat(self, norm: str, radius: Any) -> Threat | None:
        return Threat(norm, radius, self.protocol.attack_steps) if np.any(radius) else None

    def cost(self, threat: Threat | None, samples: int | None = None) -> float:
        """One run's share of the progress bar."""
        return self.protocol.epochs * (samples or len(self.chosen)) * (1 + (0.7 * threat.steps if threat else 0))

    @contextmanager
    def working(self, title: str, costs: list[float]) -> Iterator[None]:
        with self.progress.bar(title, self.protocol.runs * sum(costs)) as self._advance:
            yield

    def epochs(self, network: Any, images: Images, threat: Threat | None = None) -> Iterator[int]:
        for epoch in train(network, images, self.protocol.epochs, self.device, threat):
            self._advance(self.cost(threat, len(images.y)) / self.protocol.epochs)
            yield epoch

    def fit(self, network: Any, threat: Threat | None = None) -> Any:
        list(self.epochs(network, self.train, threat))
        return network

    def once(self, condition: Any, run: int, cost: float, work: Callable[[], tuple[Json, Any]]) -> tuple[Json, Any]:
        """A run's numbers and its weights, if any: from the result folder if it has finished before."""
        torch = torch_module()
        folder = self.result._folder
        settings = vars(self.protocol) | {"runs": run}
        key = [
            __version__,
            self.result._manifest["identity"],
            self.held._fingerprint,
            self._network,
            settings,
            condition,
        ]
        path = folder and folder.path / ".studies" / f"{hashlib.sha256(to_json(key).encode()).hexdigest()[:24]}.pt"
        if path and path.is_file():
            stored = torch.load(path, map_location=self.device, weights_only=True)
            self._advance(cost)
            return json.loads(stored["numbers"]), stored["weights"]
        with seeded(self.protocol.seed + run, self.device):
            numbers, weights = work()
        if path:
            path.parent.mkdir(exist_ok=True)
            with replacing(path) as scratch:
                torch.save({"numbers": to_json(numbers), "weights": weights}, scratch)
        return strict(numbers), weights


def digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(np.ascontiguousarray(array).tobytes() for array in arrays)).hexdigest()


def _signature(network: Any, x: Any, classes: int) -> str:
    """Checks a fresh network. Returns what tells it from another: its layers, first weights and first outputs."""
    try:
        with torch_module().no_grad():
            out = tensor_of(network.eval()(x))
    except Exception as error:  # Whatever the user's model raises.
        raise InputError(f"The model does not take NCHW images of shape {tuple(x.shape)}: {error}") from error
    if tuple(out.shape) != (len(x), classes):
        raise InputError(
            f"The model must give {classes} logits for each image, but its output has the shape {tuple(out.shape)}."
        )
    weights = (tensor.detach().float().cpu().numpy() for tensor in network.parameters())
    return repr(network) + digest(*weights, out.float().cpu().numpy().round(2))
