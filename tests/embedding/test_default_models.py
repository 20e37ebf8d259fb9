"""The command with the real models, from the hub."""

import importlib.util
import json
import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.embedding.samples import tickets, unit
from wiggleroom.embedding.choosing import IMAGE_MODEL, TEXT_MODEL
from wiggleroom.embedding.model_files import ModelFiles


def reference(name):
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    if importlib.util.find_spec("transformers") is None:
        give_up("the embed extra is not installed")
    try:
        ModelFiles(name)
    except wr.InputError as error:
        give_up(str(error))
    import transformers

    return transformers, transformers.AutoModel.from_pretrained(name).requires_grad_(False)


def test_photos(command, tmp_path, digits):
    transformers, model = reference(IMAGE_MODEL)
    x, y = digits
    for number, row in enumerate(np.flatnonzero(y < 2)[:80]):
        path = tmp_path / "photos" / str(1 if number == 0 else y[row]) / f"{number:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * x[row])).resize((48, 48 + number % 9)).save(path)
    status, said, errors = command("audit", "photos/", "--embed", "auto", "--details")
    assert status == 0 and IMAGE_MODEL in said, errors
    assert "1/000.png" in pd.read_csv("photos-audit/suspects.csv")["id"][:3].tolist()
    assert "data:image/png" in (tmp_path / "photos-audit/report.html").read_text("utf-8")

    data = wr.open_audit("photos-audit").data
    images = [Image.open(tmp_path / "photos" / name).convert("RGB") for name in data.ids[:2]]
    pixels = transformers.AutoImageProcessor.from_pretrained(IMAGE_MODEL)(images, return_tensors="pt")
    np.testing.assert_allclose(data.x[:2], unit(model(**pixels).pooler_output.numpy()), atol=1e-3)


def test_tickets(command, tmp_path):
    transformers, model = reference(TEXT_MODEL)
    table = tickets(1)
    table.loc[7, "team"] = "shipping"
    table.to_csv("tickets.csv", index=False)
    status, _, errors = command("audit", "tickets.csv", "--embed", "auto")
    assert status == 0, errors
    assert pd.read_csv("tickets-audit/suspects.csv").loc[0, ["id", "shown"]].tolist() == ["T-7", table["message"][7]]
    embedding = json.loads((tmp_path / "tickets-audit/summary.json").read_bytes())["data"]["embedding"]
    assert (embedding["features"], embedding["preprocessing"]) == (384, "at most 256 tokens, mean pooling")

    tokens = transformers.AutoTokenizer.from_pretrained(TEXT_MODEL)(table["message"][0], return_tensors="pt")
    expected = unit(model(**tokens).last_hidden_state.mean(1).numpy())
    np.testing.assert_allclose(wr.open_audit("tickets-audit").data.x[:1], expected, atol=1e-3)
