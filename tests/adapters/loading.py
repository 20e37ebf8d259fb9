"""A model made ready for some data, without the cost of an audit."""

from contextlib import nullcontext

import numpy as np
import pandas as pd

import wiggleroom as wr
from wiggleroom._core.pytorch import evaluating
from wiggleroom.data.dataset import data_of
from wiggleroom.models.loading import loader
from wiggleroom.models.loading.backend import Preparation
from wiggleroom.models.loading.model import Model, refuse_misreading


def loaded(*source, **options):
    return data_of(wr.load(*source, **options))


def ready(spec, data, weights=None, **options):
    """A module is put back in its own mode afterwards, so give one in eval mode."""
    backend = loader.load(spec, weights)
    with nullcontext() if backend.module is None else evaluating(backend.module) as like:
        model = Model(backend, data, Preparation(**options), like)
        refuse_misreading(model, data)
    return model


def samples(data):
    return data.features.take(slice(None), np.float64)


def answers(model, x):
    return np.array(model.labels)[model.predict(x).columns]


def loans(count=240):
    """Columns of very different sizes, a category of text, and one of numbers."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, count),
            "city": random.choice(["Oslo", "Bern", "Riga"], count),
            "income": random.normal(40_000, 9_000, count).round(2),
            "grade": random.choice([2, 10, 30], count),
        }
    )
    merit = (frame["age"] - 49) / 18 + (frame["income"] - 40_000) / 9_000 + 2 * (frame["city"] == "Oslo")
    return frame.assign(label=np.where(merit > 2 * (frame["grade"] == 10), "yes", "no"))


def blobs(classes=2, count=200, features=5):
    random = np.random.default_rng(classes)
    y = np.arange(count) % classes
    return random.normal(0, 2, (classes, features))[y] + random.normal(size=(count, features)), y
