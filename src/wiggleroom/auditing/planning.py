"""Which parts a call comes to, in which order, and which of them the result does not hold yet."""

from __future__ import annotations

from pathlib import Path

from wiggleroom._core.errors import InputError, listing
from wiggleroom._core.records import strict_dict
from wiggleroom.auditing import parts
from wiggleroom.auditing.part import Audit, Part
from wiggleroom.geometry.l2.sweep import Request
from wiggleroom.results.merging import check_settings


def check_names(only: frozenset[str] | None) -> None:
    known = [part.name for part in parts.PARTS if part.selectable]
    if only is not None and not (only and only <= set(known)):
        unknown = listing(sorted(only - set(known))) or "nothing"
        raise InputError(f"--only takes some of {listing(known, 99)}, not {unknown}.")


def plan(audit: Audit) -> list[Part]:
    """The parts of this call, each after those that it uses."""
    by_name = {part.name: part for part in parts.PARTS}

    def include(part: Part) -> None:
        audit.planned.add(part.name)
        for name in part.needs:
            include(by_name[name])

    ordered = _in_order(by_name)
    for part in ordered:
        if part.selectable and _is_selected(part, audit):
            include(part)
    for part in ordered:
        if part.joins(audit):
            include(part)
    for name in audit.planned:
        by_name[name].settings(audit)  # This refuses settings that do not suit the data.
    return [part for part in ordered if part.name in audit.planned]


def outstanding(planned: list[Part], audit: Audit, where: Path) -> list[Part]:
    """The planned parts that must be computed. Refuses if one would replace finished work."""
    missing = []
    for part in planned:
        stored = audit.result.entries.get(part.name)
        if stored is not None:
            check_settings(part.name, stored.settings, strict_dict(part.settings(audit)), where)
        if stored is None or (stored.extent, stored.revision) < (part.extent(audit), part.revision) or not part.cached:
            missing.append(part)
    return missing


def joint_request(pending: list[Part], audit: Audit) -> Request | None:
    """One L2 search costs little more than the dearest of the searches that it stands for."""
    requests = [part.l2_request(audit) for part in pending if part.l2_request is not None]
    return Request(*map(max, zip(*requests, strict=True))) if requests else None


def unused_option_notes(audit: Audit) -> list[str]:
    settings = audit.settings
    given = [
        ("--neighbors", "hull", settings.neighbors is not None),
        ("--all-pairs", "hull", settings.all_pairs),
        ("--probabilities", "labels", settings.probabilities is not None),
        ("--floor-samples", "floor", settings.floor_samples is not None),
        ("--softness", "floor", settings.softness is not None),
    ]
    return [
        f"{flag} has no effect: it is for the {part} part, which --only leaves out."
        for flag, part, is_given in given
        if is_given and part not in audit.planned
    ]


def _is_selected(part: Part, audit: Audit) -> bool:
    only = audit.settings.only
    if only is not None and part.name not in only:
        return False
    obstacle = part.obstacle(audit)
    if obstacle is not None and only is not None:
        raise InputError(obstacle)
    return obstacle is None


def _in_order(by_name: dict[str, Part]) -> list[Part]:
    """As registered, except that a part waits for those that it uses."""
    ordered: dict[str, Part] = {}

    def place(part: Part) -> None:
        if part.name not in ordered:
            for name in (*part.needs, *part.after):
                place(by_name[name])
            ordered[part.name] = part

    for part in by_name.values():
        place(part)
    return list(ordered.values())
