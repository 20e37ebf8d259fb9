"""Measure how much room labelled data leaves for robustness.

The public names load on first use, so importing the package, and `wiggleroom --help`, stay quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wiggleroom._core.errors import InputError, RequirementError, WiggleroomError
    from wiggleroom.auditing.audit import audit
    from wiggleroom.auditing.cleaning import clean
    from wiggleroom.auditing.result import AuditResult, CriticalPoints, open_audit
    from wiggleroom.data.dataset import Dataset
    from wiggleroom.data.loading import load
    from wiggleroom.geometry.l2.projection import Projection, project
    from wiggleroom.report.page import figures, write_report

__version__ = "0.1.0"
__all__ = [
    "AuditResult",
    "CriticalPoints",
    "Dataset",
    "InputError",
    "Projection",
    "RequirementError",
    "WiggleroomError",
    "audit",
    "clean",
    "figures",
    "load",
    "open_audit",
    "project",
    "write_report",
]

_HOMES = {
    "_core.errors": ("InputError", "RequirementError", "WiggleroomError"),
    "auditing.audit": ("audit",),
    "auditing.cleaning": ("clean",),
    "auditing.result": ("AuditResult", "CriticalPoints", "open_audit"),
    "data.dataset": ("Dataset",),
    "data.loading": ("load",),
    "geometry.l2.projection": ("Projection", "project"),
    "report.page": ("figures", "write_report"),
}


def __getattr__(name: str) -> Any:
    if name in ("perception", "models", "studies"):
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
