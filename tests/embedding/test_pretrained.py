"""Tiny random models, against what transformers itself gives."""

import hashlib
import json
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest

import wiggleroom as wr
from tests.embedding.samples import photo, unit
from wiggleroom.data.dataset import data_of
from wiggleroom.data.digests import text_digest
from wiggleroom.embedding.cache import Cached, VectorCache
from wiggleroom.embedding.choosing import encoder_for
from wiggleroom.options.reading import ReadingOptions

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


def test_a_lower_number_of_threads_in_pytorch_stays(tmp_path, monkeypatch):
    counts = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(torch, "set_num_threads", counts.append)
    wr.load(TEXTS, LABELS, embed=saved(tmp_path, bert(), tokenizer()), threads=4)
    assert set(counts) == {1}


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

    def direction(text):
        states = model(**tokenizer()(f"query {text}", return_tensors="pt")).last_hidden_state[0]
        return unit(dense(reference(states)).tanh()[None].numpy())[0]

    expected = [direction(text) for text in TEXTS]
    expected[2] = 2 * direction("c c") + 3 * direction("b a b") + 2 * direction("a c") + 3 * direction("a b c")
    for _ in ("computed", "cached"):
        assert "read in parts (1 text)" in assert_embeds(TEXTS, folder, expected).notes[-1]


def short_model(folder):
    """It takes 12 words at once."""
    config = transformers.BertConfig(vocab_size=len(WORDS), max_position_embeddings=14, **TINY)
    return saved(folder, transformers.BertModel(config), tokenizer())


def test_the_end_of_a_long_text_counts_whatever_an_earlier_release_cached(tmp_path):
    folder = short_model(tmp_path / "model")
    texts = ["a " * 23 + "b", "a " * 23 + "c", "a " * 12, "a " * 11 + "b"]
    earlier = encoder_for(ReadingOptions(embed=folder), photos=False)
    earlier.cache_format = 1
    VectorCache(earlier).put({text_digest(texts[0]): Cached(np.full(16, 0.25))})
    x = wr.load(texts, LABELS, embed=folder).x
    np.testing.assert_allclose(x[:1], unit([x[2] + x[3]]), atol=1e-6)
    assert np.linalg.norm(x[0] - x[1]) > 1e-3


def test_only_long_texts_change_the_fingerprint_of_earlier_releases(tmp_path):
    folder = short_model(tmp_path / "model")
    for texts, is_same in ((TEXTS, True), ([*TEXTS[:3], "a " * 12 + "b"], False)):
        data = data_of(wr.load(texts, LABELS, embed=folder))
        earlier = repr(((data.transform.embedding.revision, "mean pooling", 16), ("0", "1"))).encode()
        earlier += np.array([*LABELS, 0, 1, 2, 3], "<i8").tobytes()
        earlier += b"".join(hashlib.sha256(text.encode()).digest() for text in texts)
        assert (data.fingerprint == hashlib.sha256(earlier).hexdigest()) == is_same


def test_a_held_out_set_may_have_the_only_long_texts(tmp_path):
    held_out = (["a " * 20 + "b", "c"], [0, 1])
    folder = short_model(tmp_path / "model")
    for against in (held_out, wr.load(held_out[0] * 2, held_out[1] * 2, embed=folder, exclude=[3])):
        result = wr.audit(TEXTS, LABELS, embed=folder, against=against, only="linf")
        assert result.summary["against"]["samples"] == len(against)


def test_a_named_model_that_cannot_read_most_texts_is_refused(tmp_path):
    folder = short_model(tmp_path)
    with pytest.raises(wr.InputError, match=r"cannot read 3 of the 4 texts.*see 0, 1, 3"):
        wr.load(["สวัสดี", "a 你好吗", "a b ?", "😀"], LABELS, embed=folder)
    assert "cannot read 1 of the 4" in " ".join(wr.load(["a", "b", "c c \ud83d", "😀"], LABELS, embed=folder).notes)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A cached model, and a hub on loopback. For all but the files that it `has`, it gives `status` and `code`."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.endswith(server.has) else server.status)
            self.send_header("Content-Length", "0")
            if server.code:
                self.send_header("X-Error-Code", server.code)
                self.send_header("X-Repo-Commit", commit)
            self.end_headers()

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    commit = "a" * 40
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.status, server.code, server.has = 404, None, ()
    cached = tmp_path / "hub/models--some--model"
    server.snapshot = saved(cached / "snapshots" / commit, bert(), tokenizer())
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    address = f"http://127.0.0.1:{server.server_port}"
    constants = sys.modules["huggingface_hub"].constants
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_a_file_out_of_reach_is_not_taken_for_a_missing_one(hub, monkeypatch):
    options = ReadingOptions(embed="some/model")
    with monkeypatch.context() as patch, pytest.raises(wr.InputError, match=r"modules\.json has not been downloaded"):
        patch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        wr.load(TEXTS, LABELS, embed="some/model")
    hub.status = 403
    with pytest.raises(wr.InputError, match=r"modules\.json has not been downloaded"):
        encoder_for(options, photos=False)
    hub.status, hub.code = 404, "EntryNotFound"
    assert encoder_for(options, photos=False).preprocessing == "mean pooling"
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert len(wr.load(TEXTS, LABELS, embed="some/model")) == 4  # What the hub lacks is remembered.


def test_a_mirror_is_believed_only_if_it_has_the_revision(hub):
    options = ReadingOptions(embed="some/model")
    with pytest.raises(wr.InputError, match="hf download some/model"):
        encoder_for(options, photos=False)
    hub.has = "/config.json"
    assert encoder_for(options, photos=False).preprocessing == "mean pooling"


def test_a_model_that_was_downloaded_whole_needs_no_network(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    files = {file.name: {"size": 1, "blob_id": "0"} for file in hub.snapshot.iterdir()}
    write(hub.snapshot.parents[1] / f"trees/{hub.snapshot.name}.json", {"format_version": 1, "files": files})
    assert len(wr.load(TEXTS, LABELS, embed="some/model")) == 4


def test_a_partial_copy_of_a_model_is_refused(hub, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    write(hub.snapshot / "1_Pooling/config.json", {"pooling_mode": "cls"})
    with pytest.raises(wr.InputError, match=r"modules\.json, which says how it pools, is missing"):
        wr.load(TEXTS, LABELS, embed=hub.snapshot)
    write(
        hub.snapshot / "modules.json", [{"path": "", "type": "Transformer"}, {"path": "1_Pooling", "type": "Pooling"}]
    )
    with pytest.raises(wr.InputError, match=r"sentence_bert_config\.json has not been downloaded"):
        wr.load(TEXTS, LABELS, embed="some/model")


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
