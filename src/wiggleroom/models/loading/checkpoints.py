"""`--weights`: finds the model's own state among whatever a training script saved, without running any code.

PyTorch's weights-only loader refuses a file that names any class it does not know. Here each such name is given an
inert stand-in, so that nothing is imported or called, and the tensors beside it load.
"""

from __future__ import annotations

import pickle
import pickletools
import warnings
import zipfile
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from wiggleroom._core.errors import InputError, import_extra, listing
from wiggleroom._core.pytorch import torch
from wiggleroom._core.terminal import quoted
from wiggleroom.formats.limits import reading_as
from wiggleroom.models.loading.backend import Backend, sha256_of
from wiggleroom.models.loading.calling import last_line

_USUAL_PLACES = ("state_dict", "model_state_dict", "model", "")  # of these, the first that fits as it is wins
_COMPILED = "_orig_mod."  # what torch.compile puts before the keys of any part that it wraps
_DEEPEST = 3
_OLD_FORMAT = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # the number that opened a file before PyTorch 1.6
_OLD_PICKLES = 4  # that number, a version, the system, and then what was saved
_RENAMED = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class _Found(NamedTuple):
    place: str  # the keys that lead to the state dict, with dots between
    prefix: str  # what stands before the model's keys in it
    state: Mapping[str, object]  # under the model's own keys
    changes: list[str]

    @property
    def name(self) -> str:
        return ".".join(filter(None, (self.place, self.prefix.rstrip("."))))


def with_weights(backend: Backend, spec: str) -> Backend:
    """`spec` is a file, or `FILE:PART` for one of several sets of weights in it."""
    if backend.module is None:
        raise InputError(f"--weights needs a PyTorch module, and this model is of the kind {backend.kind}.")
    path, part = _file_and_part(spec)
    checkpoint = read_checkpoint(path)
    states = dict(_state_dicts(checkpoint.saved))
    if not states:
        raise InputError(
            f"--weights: {path} holds no state dict. If it holds a whole pickled module, which only running its code "
            "can restore, load it in the factory, or save model.state_dict()."
        )
    own = backend.module.state_dict(keep_vars=True)
    fitting = [found for place, state in states.items() for found in _fitting(place, state, own)]
    chosen = _chosen(fitting, states, path, part)
    try:
        backend.module.load_state_dict(chosen.state, strict=True)
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit the model: {' '.join(str(error).split())[:400]}") from error

    notes = []
    if chosen.changes:
        notes.append(f"Its weights were loaded {', '.join(chosen.changes)}.")
    if part is None and (others := [found.name for found in fitting if _differ(found, chosen)]):
        other = quoted(f"{path.name}:{others[0]}")
        notes.append(f"The weights under {listing(others)} fit too. For those, give {other}.")
    if checkpoint.skipped:
        notes.append(
            f"The checkpoint's other objects were skipped, and no code was run: {listing(checkpoint.skipped)}."
        )
    return replace(backend, sha256=sha256_of([path]), notes=(*backend.notes, *notes))


def _file_and_part(spec: str) -> tuple[Path, str | None]:
    file, _, part = spec.rpartition(":")
    if Path(spec).expanduser().is_file():
        return Path(spec).expanduser(), None
    if Path(file).expanduser().is_file():
        return Path(file).expanduser(), part
    raise InputError(f"--weights: there is no file {spec}.")


def _state_dicts(saved: object, place: tuple[str, ...] = ()) -> Iterator[tuple[str, Mapping[str, object]]]:
    """Every mapping that holds tensors by name, with its place."""
    if isinstance(saved, Mapping):
        if any(isinstance(key, str) and torch.is_tensor(value) for key, value in saved.items()):
            yield ".".join(place), saved
        inner = list(saved.items())
    else:
        inner = list(enumerate(saved[:8])) if isinstance(saved, list | tuple) else []
    if len(place) < _DEEPEST:
        for key, value in inner:
            yield from _state_dicts(value, (*place, str(key)))


def _fitting(place: str, state: Mapping[str, object], own: Mapping[str, object]) -> Iterator[_Found]:
    """Each prefix under which `state` has the model's keys and no other tensors."""
    where = [] if place in _USUAL_PLACES else [f"from under {place!r}"]
    if set(state) == set(own):
        yield _Found(place, "", state, where)
        return
    wrapper = _shared_wrapper([key.replace(_COMPILED, "") for key in own])
    bare_keys = {key.replace(_COMPILED, "").removeprefix(wrapper): key for key in own}
    needed = {bare for bare in bare_keys if not bare.endswith("num_batches_tracked")}  # Old files lack that count.
    saved = {str(key).replace(_COMPILED, ""): value for key, value in state.items()}
    for prefix in _prefixes(list(saved), needed):
        under = {key.removeprefix(prefix): value for key, value in saved.items() if key.startswith(prefix)}
        renamed = {bare_keys[key]: value for key, value in under.items() if key in bare_keys}
        renamed = _with_tied(renamed, own)
        is_complete = all(bare_keys[bare] in renamed for bare in needed)
        if not is_complete or any(torch.is_tensor(value) and key not in bare_keys for key, value in under.items()):
            continue
        changes = list(where)
        was_compiled = any(_COMPILED in str(key) for key in state)
        if removed := [_COMPILED] * was_compiled + [prefix] * bool(prefix):
            changes.append(f"with the prefix {' and '.join(map(repr, removed))} removed")
        if wrapper:
            changes.append(f"with the prefix {wrapper!r} added")
        if rest := [key for key, value in saved.items() if not key.startswith(prefix) and torch.is_tensor(value)]:
            changes.append(f"leaving out {listing(rest, 3)}")
        yield _Found(place, prefix, renamed, changes)


def _prefixes(keys: list[str], ends: set[str]) -> list[str]:
    """What stands before any of `ends` among the keys."""
    cuts = ((key, at) for key in keys for at in range(len(key)) if at == 0 or key[at - 1] == ".")
    return list(dict.fromkeys(key[:at] for key, at in cuts if key[at:] in ends))


def _shared_wrapper(keys: list[str]) -> str:
    """The prefix of a model that is itself wrapped, as by DataParallel."""
    return next((prefix for prefix in ("module.", "model.") if all(key.startswith(prefix) for key in keys)), "")


def _with_tied(state: dict[str, object], own: Mapping[str, object]) -> dict[str, object]:
    """safetensors keeps only one of the keys of a tensor that the model uses twice."""
    by_tensor = {id(own[key]): value for key, value in state.items()}
    return {key: by_tensor[id(tensor)] for key, tensor in own.items() if id(tensor) in by_tensor} | state


def _chosen(fitting: list[_Found], states: dict[str, Mapping[str, object]], path: Path, part: str | None) -> _Found:
    if not fitting:  # Loading the likeliest then says what is missing, unless the module's own hooks mend it.
        place = next((place for place in (part, *_USUAL_PLACES) if place in states), None)
        place = max(states, key=lambda one: len(states[one])) if place is None else place
        if part in (None, place):
            return _Found(place, "", states[place], [])
    names = [found.name for found in fitting]
    if part is not None:
        if part not in names:
            raise InputError(
                f"--weights: {path} has no fitting weights under {part!r}. It has {listing(names or states)}."
            )
        return fitting[names.index(part)]._replace(changes=[f"from under {part!r}"])
    for place in _USUAL_PLACES:
        for found in fitting:
            if found.place == place and not found.prefix:
                return found
    if any(_differ(found, fitting[0]) for found in fitting):
        raise InputError(
            f"--weights: {path} holds several sets of weights that fit the model: {listing(names)}. Choose one, as in "
            f"{quoted('--weights', f'NAME={path}:{names[0]}')}."
        )
    return fitting[0]


def _differ(one: _Found, other: _Found) -> bool:
    pairs = ((value, other.state.get(key)) for key, value in one.state.items())
    return one is not other and not all(
        isinstance(second, torch.Tensor) and torch.equal(first, second)
        for first, second in pairs
        if isinstance(first, torch.Tensor)
    )


class Checkpoint(NamedTuple):
    saved: object
    skipped: list[str]  # the classes and functions that it names, and that were left alone


class _Inert:
    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _as_inert_class(*_: object) -> type:
    """For `getattr`, whose result a pickle may call."""
    return _Inert


def _as_mapping(*_: object) -> object:
    return OrderedDict()


# For a subclass of dict, since the loader sets items on plain ones only.
_InertMapping = type("_InertMapping", (), {"__new__": _as_mapping})


def is_checkpoint(path: Path) -> bool:
    """Whether `torch.save` or safetensors wrote it."""
    if not zipfile.is_zipfile(path):
        return _OLD_FORMAT in _opening(path) or _is_safetensors(path)
    with zipfile.ZipFile(path) as archive:
        names = {name.partition("/")[2] for name in archive.namelist()}
    return "data.pkl" in names and "constants.pkl" not in names


def read_checkpoint(path: Path) -> Checkpoint:
    with reading_as("a checkpoint of torch.save or safetensors", path), warnings.catch_warnings(action="ignore"):
        if _is_safetensors(path):
            reader = import_extra("safetensors.torch", "torch", "Reading a .safetensors file")
            return Checkpoint(reader.load_file(path), [])
        if not is_checkpoint(path):
            raise InputError(
                f"--weights: {path} is damaged, or is not a checkpoint of torch.save or safetensors. A TorchScript, "
                "torch.export, ONNX or joblib file holds a whole model: give it as --model."
            )
        with suppress(pickle.UnpicklingError):
            return Checkpoint(_tensors(path, {}), [])
        unknown = _unknown_names(path)
        with suppress(pickle.UnpicklingError):
            return Checkpoint(_tensors(path, dict.fromkeys(unknown, _Inert)), unknown)
        stand_ins = {name: _Inert if name.startswith("numpy") else _InertMapping for name in unknown}
        try:
            return Checkpoint(_tensors(path, stand_ins), unknown)
        except (pickle.UnpicklingError, TypeError, ValueError) as error:
            cause = last_line(error.__context__ or error)  # PyTorch wraps its reason in advice to trust the file.
            raise InputError(
                f"--weights: {path} cannot be read without running code ({cause}). If you trust it, load it "
                "yourself, and save the weights alone: torch.save(model.state_dict(), 'weights.pt')."
            ) from error


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def _is_safetensors(path: Path) -> bool:
    return _opening(path)[5:10] == b'\0\0\0{"'  # the header's length in 8 bytes, and then the header


def _tensors(path: Path, stand_ins: Mapping[str, Callable[..., object]]) -> object:
    if "builtins.getattr" in stand_ins:
        stand_ins = {**stand_ins, "builtins.getattr": _as_inert_class, __name__: _Inert}
    allowed: list[Callable[..., object] | tuple[Callable[..., object], str]]
    allowed = [(stand_in, name) for name, stand_in in stand_ins.items()]
    with torch.serialization.safe_globals(allowed), path.open("rb") as file:
        return torch.load(file, map_location="cpu", weights_only=True)


def _unknown_names(path: Path) -> list[str]:
    if zipfile.is_zipfile(path):
        with suppress(pickle.UnpicklingError):
            return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
        return []
    with path.open("rb") as file:
        steps = [step for _ in range(_OLD_PICKLES) for step in pickletools.genops(file)]
    named = (str(argument).split(" ", 1) for opcode, argument, _ in steps if opcode.name == "GLOBAL")
    foreign = ((module, name) for module, name in named if not module.startswith(("torch", "_codecs")))
    return sorted({f"{_RENAMED.get(module, module)}.{name}" for module, name in foreign} - {"collections.OrderedDict"})
