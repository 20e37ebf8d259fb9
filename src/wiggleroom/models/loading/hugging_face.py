"""Image classifiers of `transformers`, from a folder or the hub, and never with code from their repository.

That library is optional and its classes are chosen at run time, so its objects are untyped here.
"""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from wiggleroom._core.errors import InputError, WiggleroomError, import_extra, listing
from wiggleroom._core.pytorch import torch
from wiggleroom.models.loading.backend import Backend, sha256_of
from wiggleroom.models.loading.image_processing import ImageProcessing

_PURPOSE = "Probing a Hugging Face model"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_FILE_NAME = re.compile(r".*\.(py|pt2?|pth|ckpt|bin|onnx|safetensors|joblib|pkl|pickle)", re.IGNORECASE)
_OWN_CODE = "A model that needs its own code or another library can be given as file.py:factory."


def is_hub_name(spec: str) -> bool:
    """A mistyped path is not taken for one, so that it is not sent to the hub."""
    return bool(_HUB_NAME.fullmatch(spec)) and not _FILE_NAME.fullmatch(spec) and not Path(spec).parent.is_dir()


def is_pipeline(model: object) -> bool:
    return type(model).__name__ == "ImageClassificationPipeline"


def of_pipeline(pipeline: Any) -> Backend:
    return _backend(pipeline.model, pipeline.image_processor)


def of_folder(folder: Path) -> Backend:
    if not (folder / "config.json").is_file():
        raise InputError(
            f"The folder {folder} has no config.json. Give one that save_pretrained wrote, or a model file."
        )
    with _loading(str(folder)) as library:
        return replace(_loaded(library, str(folder), folder), sha256=_sha256(folder))


def of_hub_name(name: str) -> Backend:
    with _loading(name) as library:
        try:
            folder = Path(library.utils.cached_file(name, "config.json")).parent
        except Exception as error:  # The hub's client raises those of its HTTP library too.
            raise InputError(
                f"There is no file or folder {name}, and the Hugging Face hub gave no such model. Check the name and "
                "the network, or for a private or gated model run 'hf auth login'."
            ) from error
        backend = _loaded(library, name, folder)
        notes = (f"It is {name} from the Hugging Face hub, at revision {folder.name[:12]}.", *backend.notes)
        return replace(backend, sha256=_sha256(folder), notes=notes)


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Yields the library, silenced. Whatever it raises becomes a message."""
    import_extra("torch", "embed", _PURPOSE)
    library = import_extra("transformers", "embed", _PURPOSE)
    had_bars = library.logging.is_progress_bar_enabled()
    levels = {logger: logger.level for logger in map(logging.getLogger, ("transformers", "huggingface_hub"))}
    library.logging.disable_progress_bar()
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        yield library
    except WiggleroomError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:240] or type(error).__name__
        raise InputError(f"{name} cannot be loaded as an image classifier: {cause}\n{_OWN_CODE}") from error
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
        if had_bars:
            library.logging.enable_progress_bar()


def _loaded(library: Any, location: str, folder: Path) -> Backend:
    architectures = json.loads((folder / "config.json").read_bytes()).get("architectures") or []
    if any(name.endswith("ForSequenceClassification") for name in architectures):
        raise InputError(
            f"{location} classifies text, in which no distance is measured. Audit with --embed, and probe a model of "
            "the embeddings."
        )
    network, report = library.AutoModelForImageClassification.from_pretrained(
        location, trust_remote_code=False, dtype=torch.float32, output_loading_info=True
    )
    if missing := sorted(key for key in report["missing_keys"] if not key.endswith("num_batches_tracked")):
        raise InputError(f"{location} is no trained image classifier: its weights lack {listing(missing, 3)}.")
    try:
        processor = library.AutoImageProcessor.from_pretrained(location, trust_remote_code=False)
    except OSError as error:
        raise InputError(
            f"{location} has no preprocessor_config.json, which says how its images are prepared. Save the image "
            "processor beside the model, with its save_pretrained."
        ) from error
    return _backend(network, processor)


def _backend(network: Any, processor: Any) -> Backend:
    processing = ImageProcessing(processor, getattr(network.config, "num_channels", 3))

    class Classifier(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = network

        def forward(self, images: torch.Tensor) -> object:
            return self.model(pixel_values=processing(images)).logits

    module = Classifier()
    labels = [label for _, label in sorted(network.config.id2label.items())]
    are_named = labels != [f"LABEL_{number}" for number in range(len(labels))] and len(labels) > 1
    return Backend(
        "Hugging Face",
        module,
        module,
        notes=("Its image processor's resizing and normalisation are applied, without rounding to whole pixels.",),
        classes=labels if are_named else None,
        outputs="logits",
    )


def _sha256(folder: Path) -> str:
    """Of the settings, and of the weights that the library prefers."""
    weights = sorted(folder.glob("model*.safetensors")) or sorted(folder.glob("pytorch_model*.bin"))
    settings = [folder / name for name in ("config.json", "preprocessor_config.json", "processor_config.json")]
    return sha256_of([path for path in (*settings, *weights) if path.is_file()])
