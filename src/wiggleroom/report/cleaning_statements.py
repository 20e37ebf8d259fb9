"""What cleaning does, in plain sentences."""

from wiggleroom._core.errors import counted, listing
from wiggleroom.cleaning.drops import DropSummary
from wiggleroom.report.wording import Statement


def drop_statements(summary: DropSummary) -> list[Statement]:
    hardest_hit = sorted(summary.by_class.items(), key=lambda item: -item[1].dropped / item[1].samples)
    losses = [f"{name}: {loss.dropped:,} of {loss.samples:,}" for name, loss in hardest_hit if loss.dropped]
    total = f"{summary.dropped:,} of {counted(summary.samples, 'sample')}. By class: {listing(losses, 12) or 'none'}."
    lines = [Statement("To drop", total)]
    for margin in summary.margins:
        text = f"{margin.dropped:,} dropped; no choice could drop fewer than {margin.lower_bound:,}."
        lines.append(Statement(margin.reason.capitalize(), text, "lower bound"))
    return lines
