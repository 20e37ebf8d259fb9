"""What cleaning does, in plain sentences."""

from wiggleroom._core.errors import counted, listing
from wiggleroom.cleaning.summary import DropSummary
from wiggleroom.report.wording import Statement
from wiggleroom.results.schema.data import DataSummary


def drop_statements(summary: DropSummary, data: DataSummary) -> list[Statement]:
    is_done = summary.written is not None
    lines = [Statement("Dropped" if is_done else "To drop", _drops(summary, data))]
    for margin in summary.margins:
        text = f"{margin.dropped:,} dropped; no choice could drop fewer than {margin.lower_bound:,}."
        lines.append(Statement(margin.reason.capitalize(), text, "lower bound"))
    if summary.relabelled:
        moves = [f"{data.called(move.old)} to {data.called(move.new)}: {move.samples:,}" for move in summary.relabels]
        text = f"{counted(summary.relabelled, 'sample')}, by decision. {listing(moves, 12)}."
        if not is_done:
            text += " The list holds only drops: to apply the new labels, add --write DEST."
        lines.append(Statement("Relabelled" if is_done else "To relabel", text))
    if summary.notes:
        lines.append(Statement("Notes", "\n".join(summary.notes)))
    return lines


def _drops(summary: DropSummary, data: DataSummary) -> str:
    hardest_hit = sorted(summary.by_class.items(), key=lambda item: -item[1].dropped / item[1].samples)
    losses = [
        f"{data.called(name)}: {loss.dropped:,} of {loss.samples:,}" for name, loss in hardest_hit if loss.dropped
    ]
    text = f"{summary.dropped:,} of {counted(summary.samples, 'sample')}. By class: {listing(losses, 12) or 'none'}."
    reasons = [f"{reason}: {count:,}" for reason, count in summary.by_reason.items()]
    return f"{text} By reason: {listing(reasons, 12)}." if reasons else text
