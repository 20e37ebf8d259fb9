"""Tiny random models, against what transformers itself gives."""

import json
import subprocess
import sys

import numpy as np
import pytest

import wiggleroom as wr
from tests.embedding.samples import photo, unit

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VISION = TINY | {"image_size": 32, "patch_size": 8}
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "c", "query"]
TEXTS = ["a", "b c a", "c c b a b a c a b c", "b b"]
PHOTOS = [photo(seed, seed % 3) for seed in range(4)]
LABELS = [0, 0, 1, 1]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def write(path, settings):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(settings))


def processor(edge=40, crop=32):
    return transformers.BitImageProcessorPil(size={"shortest_edge": edge}, crop_size={"height": crop, "width": crop})


def tokenizer():
    return transformers.BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})


def bert():
    return transformers.BertModel(transformers.BertConfig(vocab_size=len(WORDS), **TINY)).eval()


def assert_embeds(samples, folder, expected, **options):
    data = wr.load(samples, LABELS, embed=folder, **options)
    np.testing.assert_allclose(data.x, unit(expected), atol=1e-5)
    return data


def test_a_vision_model_gives_its_pooler_output_at_any_size(tmp_path, capfd):
    model = transformers.Dinov2Model(transformers.Dinov2Config(**VISION)).eval()
    folder = saved(tmp_path, model, processor())
    capfd.readouterr()
    assert_embeds(PHOTOS, folder, model(**processor()(PHOTOS, return_tensors="pt")).pooler_output, quiet=True)
    assert capfd.readouterr() == ("", "")
    assert_embeds(PHOTOS, folder, model(**processor(20, 16)(PHOTOS, return_tensors="pt")).pooler_output, size=16)
    with pytest.raises(wr.InputError, match="model of images"):
        wr.load(TEXTS, LABELS, embed=folder)


def test_a_pooler_that_was_never_trained_is_not_used(tmp_path):
    model = transformers.ViTForImageClassification(transformers.ViTConfig(**VISION)).eval()
    states = model.vit(**processor()(PHOTOS, return_tensors="pt")).last_hidden_state
    assert_embeds(PHOTOS, saved(tmp_path, model, processor()), states[:, 0])
    assert wr.load(PHOTOS, LABELS, embed=tmp_path, size=16).shape == (16,)


def test_clip_gives_its_projections(tmp_path):
    text = TINY | {"vocab_size": len(WORDS), "bos_token_id": 2, "eos_token_id": 3}
    model = transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=VISION)).eval()
    folder = saved(tmp_path, model, processor(), tokenizer())
    output = model(**processor()(PHOTOS, return_tensors="pt"), **tokenizer()(TEXTS, padding=True, return_tensors="pt"))
    assert_embeds(PHOTOS, folder, output.image_embeds)
    assert_embeds(TEXTS, folder, output.text_embeds)


def test_a_plain_text_model_is_averaged_and_a_cached_run_imports_no_torch(tmp_path):
    model = bert()
    folder = saved(tmp_path / "model", model, tokenizer())
    means = [model(**tokenizer()(text, return_tensors="pt")).last_hidden_state[0].mean(0).numpy() for text in TEXTS]
    assert_embeds(TEXTS, folder, means)
    script = f"import sys, wiggleroom as wr; wr.load({TEXTS}, {LABELS}, embed=sys.argv[1]); print(list(sys.modules))"
    modules = subprocess.run([sys.executable, "-c", script, folder], check=True, capture_output=True, text=True).stdout
    assert "'wiggleroom'" in modules and "'torch'" not in modules
    with pytest.raises(wr.InputError, match="no model of images"):
        wr.load(PHOTOS, LABELS, embed=folder)


@pytest.mark.parametrize(
    ("pooling", "reference"),
    [
        ({"pooling_mode_cls_token": True}, lambda states: states[0]),
        ({"pooling_mode_max_tokens": True}, lambda states: states.amax(0)),
        ({"pooling_mode": "lasttoken"}, lambda states: states[-1]),
        ({"pooling_mode_mean_tokens": True, "include_prompt": False}, lambda states: states[2:].mean(0)),
    ],
)
def test_the_modules_of_sentence_transformers_are_followed(tmp_path, pooling, reference):
    model = bert()
    dense = torch.nn.Linear(16, 5)
    folder = saved(tmp_path, model, tokenizer())
    modules = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    write(folder / "modules.json", [{"path": path, "type": f"models.{kind}"} for path, kind in modules.items()])
    write(folder / "1_Pooling/config.json", pooling)
    write(folder / "2_Dense/config.json", {"in_features": 16, "out_features": 5, "activation_function": "nn.Tanh"})
    torch.save(dense.state_dict(prefix="linear."), folder / "2_Dense/pytorch_model.bin")
    write(folder / "sentence_bert_config.json", {"max_seq_length": 6})
    write(folder / "config_sentence_transformers.json", {"prompts": {"q": "query "}, "default_prompt_name": "q"})
    tokens = [tokenizer()(f"query {text}", truncation=True, max_length=6, return_tensors="pt") for text in TEXTS]
    expected = [dense(reference(model(**one).last_hidden_state[0])).tanh().numpy() for one in tokens]
    for _ in ("computed", "cached"):
        assert "model takes (1 text)" in assert_embeds(TEXTS, folder, expected).notes[-1]


def test_code_in_a_model_is_never_run(tmp_path):
    folder = saved(tmp_path, tokenizer())
    write(folder / "config.json", {"model_type": "own", "auto_map": {"AutoConfig": "own.C", "AutoModel": "own.M"}})
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(wr.InputError, match=r"file\.py:function"):
        wr.load(TEXTS, LABELS, embed=folder)
    assert not (tmp_path / "ran").exists()


def test_a_missing_extra_or_network_gets_its_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(wr.InputError, match="Check the name and the network"):
        wr.load(TEXTS, LABELS, embed="no-such/model")
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(wr.InputError, match=r"wiggleroom\[embed\]"):
        wr.load(TEXTS, LABELS, embed="auto")
