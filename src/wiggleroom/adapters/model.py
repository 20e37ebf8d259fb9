"""A model as a classifier of the audited samples: their layout and scale in, the data's classes out."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.types import Array, Json
from wiggleroom.adapters import outputs
from wiggleroom.adapters.backends import Backend, evaluating, tensor_of, torch_module
from wiggleroom.data.dataset import Dataset, is_image_shape
from wiggleroom.data.labels import as_text

LAYOUTS = ("nchw", "nhwc", "nhw", "flat", "flat-chw")
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_AFFINE_LAYERS = ("Linear", "Flatten", "Identity", "Dropout")


@dataclass(frozen=True)
class Preparation:
    normalize: Any = None
    layout: str | None = None
    classes: Any = None
    device: Any = None
    batch_size: int = 128


def normalisation(spec: Any, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The mean and deviation of "imagenet", "MEAN:STD" or a pair, each one number or one for each channel."""
    try:
        if isinstance(spec, str):
            spec = _IMAGENET if spec.lower() == "imagenet" else [part.split(",") for part in spec.split(":")]
        mean, std = (np.array(part, np.float64).ravel() for part in spec or (0, 1))
    except (TypeError, ValueError):
        raise InputError(
            f"--normalize takes imagenet or MEAN:STD, such as 0.5:0.25 or 0.5,0.5,0.5:1,1,1, not {spec!r}."
        ) from None
    channels = 1 if len(shape) == 2 else shape[-1]
    if not {len(mean), len(std)} <= {1, channels} or not ((std > 0).all() and np.isfinite([*mean, *std]).all()):
        raise InputError(
            f"--normalize needs a positive deviation, and 1 or {channels} numbers on each side for this data."
        )
    return mean, std


class Model:
    """Use `Model.ready`. Predictions are output columns; `classes_of` maps them to the data's classes, or to -1."""

    def __init__(self, backend: Backend, data: Dataset, preparation: Preparation, like: Any) -> None:
        self.backend = backend
        self._data = data
        self._like = like
        self.batch_size = preparation.batch_size
        self.differentiable = backend.module is not None
        self._mean, self._std = normalisation(preparation.normalize, data.shape)
        trial = data._take(np.linspace(0, len(data) - 1, min(len(data), 64)).astype(int), np.float64)
        first = self._find_layout(preparation.layout, trial)
        self._labels = self._output_labels(
            first, preparation.classes if preparation.classes is not None else backend.classes
        )
        self.classes_of = np.array([data.classes.index(name) if name in data.classes else -1 for name in self._labels])
        again = self._raw(trial)
        if not (np.array_equal(first, again) or np.allclose(first, again, 1e-3, 1e-4 * np.abs(first).max())):
            raise InputError("The model is random: it gives other outputs for the same inputs. Export it in eval mode.")
        if self.differentiable:
            with torch_module().enable_grad():
                self.differentiable = self.logits(self.tensor(trial[:2]).requires_grad_()).requires_grad

    @classmethod
    @contextmanager
    def ready(cls, backend: Backend, data: Dataset, preparation: Preparation) -> Iterator[Model]:
        with nullcontext() if backend.module is None else evaluating(backend.module, preparation.device) as like:
            yield cls(backend, data, preparation, like)

    def describe(self) -> Json:
        preprocessing = {"layout": self._layout, "mean": self._mean, "std": self._std, "outputs": self._meaning}
        return {
            "kind": self.backend.kind,
            "sha256": self.backend.sha256,
            "preprocessing": preprocessing | {"classes": self._labels},
        }

    def label(self, column: int) -> str:
        return self._labels[column]

    def tensor(self, x: Array) -> Any:
        return torch_module().tensor(x, dtype=self._like.dtype, device=self._like.device)

    def logits(self, x: Any) -> Any:
        """For a tensor of samples, with gradients."""
        return outputs.as_logits(self._batched(x, torch_module()), self._meaning, torch_module())

    def predict(self, x: Array) -> tuple[Array, Array]:
        """The top column, and its softmax confidence, which is NaN for a model that gives only labels."""
        if self._meaning == "labels":
            names = [as_text(label) for label in self._raw(x)]
            if stray := set(names) - set(self._label_columns):
                raise InputError(
                    f"The model answers {listing(sorted(stray))}, which is not a class of the data. See --classes."
                )
            return np.array([self._label_columns[name] for name in names]), np.full(len(x), np.nan)
        scores = self.scores(x)
        return scores.argmax(axis=1), softmax(scores, axis=1).max(axis=1)

    def scores(self, x: Array) -> Array:
        return np.asarray(outputs.as_logits(self._raw(x).astype(np.float64), self._meaning, np))

    @cached_property
    def affine(self) -> tuple[Array, Array] | None:
        """(W, b) on flat samples, if the model is built of linear layers alone and behaves so."""
        shape = self._data.shape
        module = self.backend.module
        random = np.random.default_rng(0).random((32, *shape))
        trial = np.concatenate([random, random.round(), self._data._take(slice(64), np.float64)])
        flat = trial.reshape(len(trial), -1)
        if self.backend.coefficients is not None:
            weights, bias = self.backend.coefficients
            if not isinstance(weights, np.ndarray) or weights.dtype.kind != "f" or weights.shape[1] != flat.shape[1]:
                return None
            order = np.argsort(self._arranged(np.arange(flat.shape[1]).reshape(1, *shape), np).ravel())
            mean, std = (np.broadcast_to(part, shape).ravel() for part in (self._mean, self._std))
            weights = weights[:, order] / std
            weights, bias = (
                outputs.as_logits(weights.T, "logit" if len(weights) == 1 else "logits", np).T,
                bias - weights @ mean,
            )
            bias = np.append(0, bias) if len(bias) == 1 else bias
            return (
                (weights, bias)
                if np.array_equal((flat @ weights.T + bias).argmax(axis=1), self.predict(trial)[0])
                else None
            )
        leaves = [part for part in module.modules() if not list(part.children())] if self.differentiable else [None]
        if not all(type(part).__name__ in _AFFINE_LAYERS for part in leaves):
            return None
        origin = self.tensor(np.zeros((1, *shape)))
        weights = torch_module().autograd.functional.jacobian(self.logits, origin)
        weights = weights.reshape(len(self._labels), -1).double().cpu().numpy()
        bias = self.scores(np.zeros((1, *shape)))[0]
        scores = self.scores(trial)
        return (weights, bias) if np.allclose(flat @ weights.T + bias, scores, 0, 1e-4 * np.abs(scores).max()) else None

    def _raw(self, x: Array) -> Array:
        parts = []
        for start in range(0, len(x), self.batch_size):
            some = x[start : start + self.batch_size]
            if self.backend.module is None:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "X does not have valid feature names")
                    parts.append(self._batched(some, np))
            else:
                with torch_module().no_grad():
                    out = self._batched(self.tensor(some), torch_module()).cpu()
                parts.append((out.double() if out.is_floating_point() else out).numpy())
        raw = np.concatenate(parts)
        outputs.check_finite(raw)
        return raw

    def _batched(self, x: Any, xp: Any) -> Any:
        """Normalise, lay out and call. A fixed batch size is filled up with repeats."""
        mean, std = (part if xp is np else self.tensor(part) for part in (self._mean, self._std))
        x = self._arranged((x - mean) / std, xp)

        def call(batch: Any) -> Any:
            out = tensor_of(self.backend.call(batch))
            return np.asarray(out.detach().cpu() if hasattr(out, "detach") else out) if xp is np else out

        if (size := self.backend.batch) is None:
            return call(x)
        full = x[np.arange(-(-len(x) // size) * size) % len(x)]
        return xp.concatenate([call(full[start : start + size]) for start in range(0, len(full), size)])[: len(x)]

    def _arranged(self, x: Any, xp: Any) -> Any:
        shape = self._data.shape
        if self._layout in ("nchw", "nhwc", "flat-chw"):
            x = x.reshape(len(x), *shape[:2], -1)
            x = x if self._layout == "nhwc" else xp.moveaxis(x, 3, 1)
        x = x.reshape(len(x), -1) if self._layout.startswith("flat") else x
        return np.ascontiguousarray(x) if xp is np else x.contiguous()

    def _find_layout(self, layout: str | None, trial: Array) -> Array:
        """Take the layout asked for, else the first of the usual ones that the model accepts."""
        first = self._data._transform.get("channels_first")
        flat, given = ("flat-chw", "nchw") if first else ("flat", "nhw" if len(self._data.shape) == 2 else "nhwc")
        usual = {"scikit-learn": [flat], "function": [given, flat, "nchw"]}.get(
            self.backend.kind, ["nchw", flat, "nhwc", "nhw"]
        )
        if not is_image_shape(self._data.shape):
            usual = ["samples", "flat"]
        if layout is not None and (layout not in LAYOUTS or not (is_image_shape(self._data.shape) or layout == "flat")):
            raise InputError(
                f"--layout is one of {listing(LAYOUTS)} for images, and flat for other data; not {layout!r}."
            )
        failures = []
        for self._layout in usual if layout is None else [layout]:
            try:
                raw = self._raw(trial)
                self._meaning = outputs.meaning(raw, len(trial))
            except InputError:
                raise
            except Exception as error:  # Whatever the user's model raises.
                cause = str(error).strip().splitlines()[-1:] or [type(error).__name__]
                failures.append(f"{self._layout}, shape {self._arranged(trial, np).shape}: {cause[0][:200]}")
            else:
                return raw
        raise InputError(
            f"The model does not take the audited samples as {failures[0]}. See --layout, and the audit's --size."
        )

    def _output_labels(self, raw: Array, given: Any) -> list[str]:
        classes = list(self._data.classes)
        numbers = self._data._numbers
        labels = (
            None
            if given is None
            else [as_text(name) for name in (given.split(",") if isinstance(given, str) else given)]
        )
        if labels is not None and not set(labels) & set(classes) and numbers and set(labels) & set(map(str, numbers)):
            labels = [dict(zip(map(str, numbers), classes, strict=True)).get(label, label) for label in labels]
        if labels is not None and not set(labels) & set(classes):
            raise InputError(
                f"The model's classes ({listing(labels)}) are not the data's ({listing(classes)}). See --classes."
            )
        if self._meaning == "labels":
            labels = labels or classes
            by_number = {
                str(n): column for column, n in enumerate(numbers if given is None and numbers else range(len(labels)))
            }
            self._label_columns = by_number | {name: column for column, name in enumerate(labels)}
            return labels
        count = max(2, raw.size // len(raw))
        if labels is None and count == len(classes):
            return classes
        if labels is None and numbers and min(numbers) >= 0 and max(numbers) < count:
            return [dict(zip(numbers, classes, strict=True)).get(column, f"output {column}") for column in range(count)]
        if labels is None or len(labels) != count:
            have = f"the data has {len(classes)} classes" if labels is None else f"--classes names {len(labels)}"
            raise InputError(
                f"The model has {count} outputs, and {have}. List the label of each output with --classes."
            )
        return labels
