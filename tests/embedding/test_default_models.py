"""The command with the real models, from the hub."""

import gzip
import importlib.util
import json
import os

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import wiggleroom as wr
from tests.embedding.samples import tickets, unit
from wiggleroom._core.progress import Progress
from wiggleroom.data.labelled import Texts
from wiggleroom.data.reading import Request
from wiggleroom.embedding.choosing import IMAGE_MODEL, MULTILINGUAL_MODEL, TEXT_MODEL, fitting_encoder
from wiggleroom.embedding.pretrained import ModelFiles
from wiggleroom.embedding.text_models import TextEncoder
from wiggleroom.options.reading import ReadingOptions

ENGLISH = list(tickets()["message"])
THAI = ["บัตรของฉันยังมาไม่ถึง", "ฉันยังไม่ได้รับบัตร", "อาหารร้านนี้อร่อยมาก", "ร้านนี้ทำอาหารอร่อย"]
RUSSIAN = ["Моя карта ещё не пришла", "Я забыл свой пароль"]


@pytest.fixture(scope="module", autouse=True)
def vocabularies_read_once():
    """The multilingual one takes seconds."""
    known = {}
    read = TextEncoder.vocabulary.func

    def vocabulary(encoder):
        if encoder.model not in known:
            known[encoder.model] = read(encoder)
        return known[encoder.model]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TextEncoder, "vocabulary", property(vocabulary))
        yield


def need(name):
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    if importlib.util.find_spec("transformers") is None:
        give_up("the embed extra is not installed")
    try:
        ModelFiles(name)
    except wr.InputError as error:
        give_up(str(error))


def reference(name):
    need(name)
    import transformers

    return transformers, transformers.AutoModel.from_pretrained(name).requires_grad_(False)


def test_photos(command, tmp_path, digits):
    transformers, model = reference(IMAGE_MODEL)
    x, y = digits
    for number, row in enumerate(np.flatnonzero(y < 2)[:40]):
        path = tmp_path / "photos" / str(1 if number == 0 else y[row]) / f"{number:03}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * x[row])).resize((48, 48 + number % 9)).save(path)
    status, said, errors = command("audit", "photos/", "--embed", "auto", "--only", "labels", "--details")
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
    status, _, errors = command("audit", "tickets.csv", "--embed", "auto", "--only", "labels", "--no-report")
    assert status == 0, errors
    assert pd.read_csv("tickets-audit/suspects.csv").loc[0, ["id", "shown"]].tolist() == ["T-7", table["message"][7]]
    embedding = json.loads((tmp_path / "tickets-audit/summary.json").read_bytes())["data"]["embedding"]
    assert (embedding["features"], embedding["preprocessing"]) == (384, "at most 256 tokens, mean pooling")

    tokens = transformers.AutoTokenizer.from_pretrained(TEXT_MODEL)(table["message"][0], return_tensors="pt")
    expected = unit(model(**tokens).last_hidden_state.mean(1).numpy())
    np.testing.assert_allclose(wr.open_audit("tickets-audit").data.x[:1], expected, atol=1e-3)


def chosen(texts, embed="auto"):
    need(TEXT_MODEL)
    need(MULTILINGUAL_MODEL)
    rows = range(len(texts))
    request = Request(Texts(texts), rows, texts, list(map(str, rows)), ReadingOptions(embed=embed), Progress(True), 1)
    return fitting_encoder(request)[0].model


@pytest.mark.parametrize(
    ("texts", "model"),
    [
        pytest.param(["客户喜欢饺子", "老师讨厌游泳"], MULTILINGUAL_MODEL, id="Chinese"),
        pytest.param([*ENGLISH, RUSSIAN[0]], MULTILINGUAL_MODEL, id="one Russian row"),
        pytest.param(["😀🎉", "😡😡", "🍕"], MULTILINGUAL_MODEL, id="emoji"),
        pytest.param([f"{text} {face}" for text in ENGLISH for face in "😀😡"], MULTILINGUAL_MODEL, id="with emoji"),
        pytest.param(["Meine Karte ist nicht angekommen", "Passwort vergessen"], MULTILINGUAL_MODEL, id="German"),
        pytest.param(
            [*ENGLISH, "Thanks 😀", "£5 at the café — “naïve”…", "α = 0.5", "ab12" * 50], TEXT_MODEL, id="English"
        ),
    ],
)
def test_auto_fits_the_texts(texts, model):
    assert chosen(texts) == model


def test_real_english_keeps_the_model_for_english(real_data):
    with gzip.open(real_data / "sms.tsv.gz", "rt", encoding="utf-8") as lines:
        assert chosen([line.partition("\t")[2] for line in lines]) == TEXT_MODEL
    assert chosen(list(pd.read_csv(real_data / "banking77.csv.gz")["text"])) == TEXT_MODEL


def test_texts_that_the_model_cannot_read_are_refused():
    with pytest.raises(wr.InputError, match=r"cannot read 2 of the 4 texts.*see 2, 3"):
        chosen([*ENGLISH[:2], "ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ", "ᎣᏏᏲ"])
    with pytest.raises(wr.InputError, match=f"cannot read 4 of the 4 texts.*--embed {MULTILINGUAL_MODEL}"):
        chosen(THAI, TEXT_MODEL)


def test_thai_texts_are_told_apart_and_a_held_out_set_gets_their_model():
    need(MULTILINGUAL_MODEL)
    held_out = (["My card has not arrived", "The food here is delicious"], ["card", "food"])
    result = wr.audit(THAI, ["card", "card", "food", "food"], embed="auto", against=held_out, only="linf")
    assert result.summary["data"]["embedding"]["model"] == MULTILINGUAL_MODEL
    assert np.argsort(result.data.x @ result.data.x.T)[:, -2].tolist() == [1, 0, 3, 2]
    assert result.against["own_l2_distance"].lt(result.against["l2_distance"]).all()


def test_a_held_out_set_that_the_datas_model_cannot_read_is_refused():
    need(TEXT_MODEL)
    with pytest.raises(wr.InputError, match=f"held-out.*cannot read 2.*both sets with --embed {MULTILINGUAL_MODEL}"):
        wr.audit(ENGLISH[:4], [0, 0, 1, 1], embed="auto", against=(RUSSIAN, [0, 1]))
