"""A pretrained model of images, with its own preprocessing and pooling."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

from wiggleroom._core.errors import InputError
from wiggleroom._core.pytorch import torch
from wiggleroom.embedding.encoders import Encoded, Sample
from wiggleroom.embedding.pretrained import ModelFiles, Pretrained, Running, projected

Size: TypeAlias = int | dict[str, int]


class ImageEncoder(Pretrained):
    cache_format = 1

    def __init__(self, files: ModelFiles, size: tuple[int, int] | None, running: Running) -> None:
        settings = files.settings("preprocessor_config.json")
        settings = settings or files.settings("processor_config.json").get("image_processor")
        if not settings:
            raise InputError(
                f"--embed {files.name} has no preprocessor_config.json, so it is no model of images that "
                "transformers reads. Choose another, or --embed auto."
            )
        steps = ("size", "crop_size") if settings.get("do_center_crop", True) else ("size",)
        sizes = {name: settings[name] for name in steps if settings.get(name)}
        self._new_sizes = {} if size is None else _scaled(sizes, size, files.name)
        super().__init__(files, running)
        self.preprocessing = _in_words(sizes | self._new_sizes)

    def encode(self, batch: Sequence[Sample]) -> Encoded:
        with self.running():
            module, _ = self._network
            pixels = self._processor(images=list(batch), return_tensors="pt")["pixel_values"]
            with torch.inference_mode():
                return Encoded(self._pooled(pixels.to(module.device)).flatten(1).cpu().numpy())

    @cached_property
    def _processor(self) -> Any:
        return self._load("AutoImageProcessor", **self._new_sizes)

    def _pooled(self, pixels: torch.Tensor) -> torch.Tensor:
        module, has_trained_pooler = self._network
        can_interpolate = "interpolate_pos_encoding" in inspect.signature(module.forward).parameters
        keywords = {"interpolate_pos_encoding": True} if self._new_sizes and can_interpolate else {}
        if hasattr(module, "get_image_features"):
            return projected(module.get_image_features(pixel_values=pixels, **keywords))
        output = module(pixel_values=pixels, **keywords)
        pooled: torch.Tensor | None = getattr(output, "pooler_output", None)
        if pooled is not None and has_trained_pooler:
            return pooled
        states: torch.Tensor = output.last_hidden_state
        return states[:, 0] if states.ndim == 3 else states.mean(dim=(2, 3))


def _scaled(sizes: dict[str, Size], wanted: tuple[int, int], model: str) -> dict[str, Size]:
    """The sizes of the resize and the crop, in proportion, such that the model's input has the `wanted` side."""
    if wanted[0] != wanted[1]:
        raise InputError(f"With --embed {model}, --size is the side of the model's input. Give one number.")
    if not sizes:
        raise InputError(f"--embed {model} does not state the size of its input. Leave out --size.")
    last = sizes.get("crop_size") or sizes["size"]
    factor = wanted[0] / (last if isinstance(last, int) else min(filter(None, last.values())))
    return {name: _times(size, factor) for name, size in sizes.items()}


def _times(size: Size, factor: float) -> Size:
    if isinstance(size, int):
        return round(size * factor)
    return {side: round(length * factor) for side, length in size.items() if length}


def _in_words(sizes: dict[str, Size]) -> str:
    steps = [f"{'crop' if name == 'crop_size' else 'resize'} to {_size_in_words(size)}" for name, size in sizes.items()]
    return ", ".join([*steps, "the model's own normalisation and pooling"])


def _size_in_words(size: Size) -> str:
    if isinstance(size, int):
        return str(size)
    if size.get("height"):
        return f"{size['height']}x{size['width']}"
    return " and ".join(f"{side.replace('_', ' ')} {length}" for side, length in size.items() if length)
