import argparse
import collections
import json
from pathlib import Path

import numpy as np
import pytest

import wiggleroom as wr
from tests.adapters.loading import blobs
from wiggleroom.models.loading import loader

torch = pytest.importorskip("torch")

FACTORY = """from torch import nn
def build():
    return nn.Sequential(nn.Linear(5, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
"""


class Settings(dict):
    pass


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def build(seed=1):
    torch.manual_seed(seed)
    scope = {}
    exec(FACTORY, scope)
    return scope["build"]()


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def notes_on_loading(path, module=None, part=""):
    """Asserts that the weights are those of seed 0."""
    module = module or build()
    notes = loader.load(module, f"{path}{part}").notes
    assert all(map(torch.equal, module.state_dict().values(), build(0).state_dict().values()))
    return " ".join(notes)


def test_a_lightning_checkpoint_goes_from_file_to_gate(command, tmp_path):
    x, y = blobs(3)
    module, inputs = build(), torch.tensor(x).float()
    optimizer = torch.optim.SGD(module.parameters(), 0.3)
    for _ in range(20):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(module(inputs), torch.tensor(y)).backward()
        optimizer.step()
    checkpoint = {
        "epoch": 3,
        "state_dict": prefixed("model.", module.state_dict()) | {"loss.weight": torch.ones(3)},
        "optimizer_states": [optimizer.state_dict()],
        "callbacks": {"ModelCheckpoint": {"best_model_score": torch.tensor(0.1), "dirpath": tmp_path}},
        "hyper_parameters": Settings(rate=np.float64(0.3), arguments=argparse.Namespace(seed=1)),
    }
    torch.save(checkpoint, tmp_path / "last.ckpt")
    (tmp_path / "net.py").write_text(FACTORY)
    np.savez(tmp_path / "data.npz", x=x, y=y)
    assert command("audit", "data.npz", "--only", "linf", "--out", "r", "--no-report")[0] == 0

    arguments = ["probe", "r", "--model", "m=net.py:build", "--weights", "m=last.ckpt", "--no-report", "--json"]
    gate = ["--epsilon", "l2:1", "--require", "probe.models.m.attacks.0.accuracy>=0.5"]
    status, out, notes = command(*arguments, *gate, "--require", "probe.models.m.accuracy>=0.9")
    found = json.loads(out)["probe"]["models"]["m"]
    assert status == 0 and found["accuracy"] == np.mean(module.eval()(inputs).argmax(1).numpy() == y)
    assert found["attacks"][0]["accuracy"] < found["accuracy"]
    assert "with the prefix 'model.' removed, leaving out loss.weight" in notes
    assert "--weights NAME=last.ckpt" in command("probe", "r", "--model", "m=last.ckpt")[2]


@pytest.mark.parametrize(
    ("wrapped", "note"),
    [
        (lambda state: state, ""),
        (lambda state: {"model": state, "epoch": 1}, ""),
        (lambda state: {key: value for key, value in state.items() if "tracked" not in key}, ""),
        (lambda state: prefixed("module.", state), "'module.' removed"),
        (lambda state: prefixed("_orig_mod.", state), "'_orig_mod.' removed"),
        (lambda state: {"state_dict": prefixed("model._orig_mod.", state)}, "'_orig_mod.' and 'model.' removed"),
        (lambda state: {"net": state, "acc": 0.9}, "from under 'net'"),
        (lambda state: {"run": {"net": prefixed("module.", state)}}, "from under 'run.net', with the prefix"),
        (lambda state: [state, 3], "from under '0'"),
        (lambda state: prefixed("module.model.", state) | prefixed("module.attacker.model.", state), "leaving out"),
        (lambda state: {"state_dict": state, "ema": build(2).state_dict()}, "give w.pt:ema"),
    ],
)
def test_the_state_is_found_wherever_the_match_is_unambiguous(wrapped, note, tmp_path):
    torch.save(wrapped(build(0).state_dict()), tmp_path / "w.pt")
    notes = notes_on_loading(tmp_path / "w.pt")
    assert note in notes and bool(note) == bool(notes)


def test_a_wrapped_model_takes_bare_weights(tmp_path):
    torch.save(build(0).state_dict(), tmp_path / "w.pt")
    assert "'module.' added" in notes_on_loading(tmp_path / "w.pt", torch.nn.DataParallel(build()))


def test_a_choice_between_weights_is_left_to_the_user(tmp_path):
    state = prefixed("model.", build(2).state_dict()) | prefixed("ema.", build(0).state_dict())
    torch.save({"state_dict": state}, tmp_path / "w.pt")
    with pytest.raises(wr.InputError, match=r"several sets.*state_dict.model, state_dict.ema.*w.pt:state_dict.model"):
        notes_on_loading(tmp_path / "w.pt")
    notes_on_loading(tmp_path / "w.pt", part=":state_dict.ema")
    with pytest.raises(wr.InputError, match="no fitting weights under 'best'"):
        notes_on_loading(tmp_path / "w.pt", part=":best")


@pytest.mark.parametrize("zipped", [True, False])
def test_other_objects_are_skipped_and_never_run(zipped, tmp_path):
    others = [np.float32(1), np.arange(3), argparse.Namespace(a=1), collections.defaultdict(list, a=[1]), Settings(a=1)]
    saved = {"state_dict": build(0).state_dict(), "others": others, "marker": Touches(tmp_path / "ran")}
    torch.save(saved, tmp_path / "w.pt", _use_new_zipfile_serialization=zipped)
    allowed = set(torch.serialization.get_safe_globals())
    assert "argparse.Namespace" in notes_on_loading(tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists() and set(torch.serialization.get_safe_globals()) == allowed


def test_safetensors_load_with_tied_weights(tmp_path):
    files = pytest.importorskip("safetensors.torch")
    first, second = torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)
    files.save_model(torch.nn.Sequential(first, first), tmp_path / "w.safetensors")
    loader.load(torch.nn.Sequential(second, second), tmp_path / "w.safetensors")
    assert torch.equal(first.weight, second.weight)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: torch.save(build(), path), "no state dict"),
        (lambda path: torch.save(build().state_dict() | {"4.weight": torch.ones(1)}, path), "do not fit.*4.weight"),
        (lambda path: torch.save(prefixed("module.", build()[:2].state_dict()), path), "do not fit"),
        (lambda path: torch.save(build().state_dict(), path, pickle_protocol=4), "without running code"),
        (lambda path: path.write_text("weights"), "not a checkpoint"),
    ],
)
def test_weights_that_cannot_be_used_say_why(write, cause, tmp_path):
    write(tmp_path / "w.pt")
    with pytest.raises(wr.InputError, match=cause) as raised:
        loader.load(build(), tmp_path / "w.pt")
    assert "\x1b" not in str(raised.value)
