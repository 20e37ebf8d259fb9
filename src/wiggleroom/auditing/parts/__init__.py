"""The parts of an audit, one module each. docs/development.md says how to add one."""

from wiggleroom.auditing.part import Part
from wiggleroom.auditing.parts import (
    against,
    against_linf,
    ceiling,
    copies,
    coverage,
    digests,
    doubt,
    duplicates,
    floor,
    hull,
    l2,
    labels,
    leaks,
    linf,
    neighbors,
    outliers,
    own_l2,
    perception,
    radii,
    without_conflicts,
)
from wiggleroom.results.schema.data import DataSummary
from wiggleroom.results.schema.probe import Probes
from wiggleroom.results.schema.section import Section
from wiggleroom.results.schema.study import Studies

PARTS: tuple[Part, ...] = (
    l2.PART,
    hull.PART,
    linf.PART,
    perception.PART,
    perception.OBSERVER_PART,
    own_l2.PART,
    duplicates.PART,
    without_conflicts.PART,
    neighbors.PART,
    copies.PART,
    outliers.PART,
    labels.PART,
    doubt.PART,
    ceiling.PART,
    against.PART,
    against_linf.PART,
    leaks.PART,
    coverage.PART,
    radii.PART,
    floor.PART,
    digests.PART,
)


def sections() -> list[type[Section]]:
    """Every section that a summary can have."""
    return [DataSummary, *(section for part in PARTS for section in part.sections), Probes, Studies]
