"""Recognising a linear model, for which some searches have exact answers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from wiggleroom._core.types import Array
from wiggleroom.adapters.layouts import laid_out
from wiggleroom.adapters.model import Model
from wiggleroom.adapters.outputs import as_logits
from wiggleroom.adapters.pytorch import torch
from wiggleroom.data.labelled import Features

_AFFINE_LAYERS = ("Linear", "Flatten", "Identity", "Dropout", "Normalise")


class Affine(NamedTuple):
    weights: Array  # (outputs, features), on the data's own samples
    bias: Array

    def scores(self, samples: Array) -> Array:
        return np.asarray(samples.reshape(len(samples), -1) @ self.weights.T + self.bias)


def affine_form(model: Model, features: Features) -> Affine | None:
    """The model's weights and bias, if it is built of linear layers alone and behaves so."""
    noise = np.random.default_rng(0).random((32, *features.shape))
    trial = np.concatenate([noise, noise.round(), features.take(slice(64), np.float64)])
    if model.backend.coefficients is not None:
        form = _from_coefficients(model, *model.backend.coefficients, features)
        if form is not None and np.array_equal(form.scores(trial).argmax(axis=1), model.predict(trial).columns):
            return form
    elif model.differentiable and _has_only_affine_layers(model.backend.module):
        form = _from_gradients(model, features)
        scores = model.scores(trial)
        if np.allclose(form.scores(trial), scores, rtol=0, atol=1e-4 * np.abs(scores).max()):
            return form
    return None


def _from_coefficients(model: Model, weights: Array, bias: Array, features: Features) -> Affine | None:
    """A scikit-learn model's own, with the layout and the normalisation folded in."""
    if weights.dtype.kind != "f" or weights.shape[1] != features.count:
        return None
    positions = np.arange(features.count).reshape(1, *features.shape)
    order = np.argsort(laid_out(positions, model.caller.layout).ravel())
    mean, std = (np.broadcast_to(part, features.shape).ravel() for part in model.caller.normalisation)
    weights = weights[:, order] / std
    bias = bias - weights @ mean
    if len(weights) == 1:
        return Affine(as_logits(weights.T, "logit").T, np.append(0, bias))
    return Affine(weights, bias)


def _has_only_affine_layers(module: torch.nn.Module | None) -> bool:
    if module is None:
        return False
    leaves = (part for part in module.modules() if not list(part.children()))
    return all(type(leaf).__name__ in _AFFINE_LAYERS for leaf in leaves)


def _from_gradients(model: Model, features: Features) -> Affine:
    origin = np.zeros((1, *features.shape))
    jacobian = torch.autograd.functional.jacobian(model.logits, model.tensor(origin))
    return Affine(jacobian.reshape(len(model.labels), -1).cpu().double().numpy(), model.scores(origin)[0])
