"""The encoder that --embed names."""

from __future__ import annotations

import os
import re

from wiggleroom.embedding.encoder import Encoder
from wiggleroom.embedding.functions import FunctionEncoder
from wiggleroom.embedding.language import TextEncoder
from wiggleroom.embedding.model_files import ModelFiles
from wiggleroom.embedding.pretrained import Running
from wiggleroom.embedding.vision import ImageEncoder
from wiggleroom.options.reading import ReadingOptions

# docs/embedding.md says why these.
IMAGE_MODEL = "facebook/dinov2-small"
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def encoder_for(options: ReadingOptions, *, photos: bool, running: Running | None = None) -> Encoder:
    """It loads no model until it has something to encode."""
    if callable(options.embed):
        return FunctionEncoder(options.embed, options, photos=photos)
    assert options.embed is not None
    name = os.fspath(options.embed)
    if re.fullmatch(r".+\.py(:.*)?|[\w.]{2,}:\w+", name):
        return FunctionEncoder(name, options, photos=photos)
    if name == "auto":
        name = IMAGE_MODEL if photos else TEXT_MODEL
    files = ModelFiles(name)
    running = running or Running()
    return ImageEncoder(files, options.image_size, running) if photos else TextEncoder(files, running)
