"""Small photos, texts and encoders."""

import zlib

import numpy as np
import pandas as pd
from PIL import Image

TOPICS = {
    "billing": ["I was charged twice", "my invoice is wrong", "please refund the payment", "the fee is too high"],
    "login": ["I forgot my password", "my account is locked", "I cannot sign in", "the login code never works"],
    "shipping": ["my parcel is late", "the delivery got lost", "the courier never came", "my package is delayed"],
}
WHEN = ["today", "again", "since Monday", "this week", "as of last night"]
ENDINGS = ["please help", "thank you", "it is urgent", "can you check", "any news"]

# It writes down how many samples it was given.
FUNCTION_FILE = """
from pathlib import Path
from tests.embedding.samples import toy

def encode(samples):
    with Path(__file__).with_suffix(".log").open("a") as log:
        log.write("x" * len(samples))
    return toy(samples)
"""


# Its weights lie in a file beside it.
WEIGHTED_FILE = """
from pathlib import Path
import numpy as np
from tests.embedding.samples import toy

WEIGHTS = np.load(Path(__file__).with_name("weights.npy"))

def encode(samples):
    vectors = toy(samples)
    return vectors @ WEIGHTS[: vectors.shape[1]]
"""


def toy(samples):
    if isinstance(samples[0], str):
        codes = [[zlib.crc32(word.encode()) % 64 for word in text.split()] for text in samples]
        return np.array([np.bincount(words, minlength=64) for words in codes])
    assert {image.mode for image in samples} == {"RGB"}
    return np.array([np.asarray(image.resize((3, 3))).ravel() + 1.0 for image in samples])


def unit(vectors):
    vectors = np.asarray(vectors, float)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def tickets(step=5):
    rows = [
        (f"{problem} {when}, {ending}", topic)
        for topic, problems in TOPICS.items()
        for problem in problems
        for when in WHEN
        for ending in ENDINGS
    ]
    table = pd.DataFrame(rows[::step], columns=["message", "team"])
    table.insert(0, "id", [f"T-{number}" for number in range(len(table))])
    return table


def claims():
    """Each premise stands in three rows, and each claim in two."""
    rows = [
        (f"A person walks along the {street} with a {pet}", f"Somebody is {state} near the {street}", verdict)
        for street in ("river", "market", "harbour", "station")
        for pet in ("dog", "goat")
        for state, verdict in (("outside", "follows"), ("asleep indoors", "contradicts"), ("happy", "open"))
    ]
    return pd.DataFrame(rows, columns=["premise", "claim", "gold"])


def weighted_function(folder, seed):
    """Its name for --embed, and the same function to call. Only its weights depend on the seed."""
    weights = np.random.default_rng(seed).normal(size=(64, 8))
    np.save(folder / "weights.npy", weights)
    (folder / "weighted.py").write_text(WEIGHTED_FILE)
    return f"{folder / 'weighted.py'}:encode", lambda samples: unit(toy(samples) @ weights[: toy(samples).shape[1]])


def photo(seed, colour):
    random = np.random.default_rng(seed)
    pixels = random.integers(0, 100, (20 + seed % 7, 130 + seed % 5, 3), np.uint8)
    pixels[..., colour] += 150
    return Image.fromarray(pixels)


def photo_folder(folder, count=12, start=0):
    for number in range(start, start + count):
        label = ("red", "green")[number % 2]
        (folder / label).mkdir(parents=True, exist_ok=True)
        photo(number, number % 2).save(folder / label / f"{number:03}.png")
    return folder


def logging_function(folder):
    """Its name for --embed, and a function that tells how many samples it has had since the last call."""
    (folder / "mine.py").write_text(FUNCTION_FILE)

    def encoded():
        log = folder / "mine.log"
        count = len(log.read_text()) if log.exists() else 0
        log.unlink(missing_ok=True)
        return count

    return f"{folder / 'mine.py'}:encode", encoded
