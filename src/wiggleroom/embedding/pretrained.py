"""Loads and runs a model of `transformers`: quietly, and never with code from its repository.

That library is optional and its classes are chosen at run time, so its objects are untyped here.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from wiggleroom._core.errors import InputError, WiggleroomError, import_extra, listing
from wiggleroom._core.progress import Progress
from wiggleroom._core.pytorch import device_named, torch, torch_threads
from wiggleroom.embedding.model_files import ModelFiles, quiet_logger

_UNUSED_WEIGHTS = ("pooler", "mask_token", "decoder")


@dataclass(frozen=True)
class Running:
    device: object = None
    threads: int | None = None
    progress: Progress = field(default_factory=lambda: Progress(quiet=True))


class Network(NamedTuple):
    module: Any
    has_trained_pooler: bool


@contextmanager
def running_model(files: ModelFiles, running: Running) -> Iterator[None]:
    """Around all use of the library. Whatever it raises becomes a message that names the model."""
    import_extra("torch", "embed", "--embed")
    logs = import_extra("transformers", "embed", "--embed").logging
    had_bars = logs.is_progress_bar_enabled()
    logs.disable_progress_bar()
    try:
        with quiet_logger("transformers"), quiet_logger("huggingface_hub"), torch_threads(running.threads):
            yield
    except WiggleroomError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(
            f"--embed {files.name} cannot be used: {cause}\nIf files are missing, check the network. A model that "
            "needs its own code or another library can be given as file.py:function."
        ) from error
    finally:
        if had_bars:
            logs.enable_progress_bar()


def load(auto_class: str, files: ModelFiles, **keywords: object) -> Any:
    loader = getattr(import_extra("transformers", "embed", "--embed"), auto_class)
    return loader.from_pretrained(files.location, revision=files.hub_revision, trust_remote_code=False, **keywords)


def load_network(files: ModelFiles, running: Running) -> Network:
    device = device_named(running.device or _fastest_device())
    running.progress.say(f"Loading {files.name} on {device}.")
    module, report = load("AutoModel", files, dtype=torch.float32, output_loading_info=True)
    missing = sorted(report["missing_keys"])
    needed = [name for name in missing if not any(part in name for part in _UNUSED_WEIGHTS)]
    if needed:
        raise InputError(f"--embed {files.name}: its weights lack {listing(needed, 3)}. Choose another model.")
    return Network(module.eval().to(device), not any("pooler" in name for name in missing))


def projected(output: Any) -> torch.Tensor:
    """What `get_image_features` or `get_text_features` gave."""
    features: torch.Tensor = getattr(output, "pooler_output", output)
    return features


def _fastest_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
