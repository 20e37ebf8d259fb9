"""What the user says of how to call one model."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Preparation:
    normalize: object = None
    layout: str | None = None
    classes: object = None
    outputs: object = None
    threshold: object = None
    model_input: object = None
    device: object = None
    batch_size: int = 128
