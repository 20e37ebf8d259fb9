"""The parts of an audit, one module each. docs/development.md says how to add one."""

from wiggleroom.auditing.parts import digests, labels
from wiggleroom.engine.part import Part
from wiggleroom.findings import leaks, neighbors, outliers
from wiggleroom.findings.copies import finding as copies
from wiggleroom.findings.labels import finding as doubt
from wiggleroom.results.probes import Probes
from wiggleroom.results.schema import DataSummary, Section
from wiggleroom.results.studies import Studies
from wiggleroom.robustness import ceiling, floor, held_out, hull, perception, separation, without_conflicts

PARTS: tuple[Part, ...] = (
    separation.L2_PART,
    hull.PART,
    separation.LINF_PART,
    perception.PART,
    perception.OBSERVER_PART,
    separation.OWN_L2_PART,
    copies.DUPLICATES_PART,
    without_conflicts.PART,
    neighbors.PART,
    copies.COPIES_PART,
    outliers.PART,
    labels.PART,
    doubt.PART,
    ceiling.CEILING_PART,
    held_out.AGAINST_PART,
    held_out.AGAINST_LINF_PART,
    leaks.PART,
    held_out.COVERAGE_PART,
    ceiling.RADII_PART,
    floor.PART,
    digests.PART,
)


def sections() -> list[type[Section]]:
    """Every section that a summary can have."""
    return [DataSummary, *(section for part in PARTS for section in part.sections), Probes, Studies]
