"""Trained models held against the audited data. PyTorch is needed only for models that have gradients.

The public names load on first use, since every audit imports `topic` from here.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wiggleroom.models.attacks.deepfool import DeepFoolResult, deepfool
    from wiggleroom.models.probing import probe

__all__ = ["DeepFoolResult", "deepfool", "probe"]
_HOMES = {"DeepFoolResult": "attacks.deepfool", "deepfool": "attacks.deepfool", "probe": "probing"}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
