"""A digest of each sample's input, by which a decision knows its sample again after the data has changed."""

from wiggleroom.engine.part import Output, Part
from wiggleroom.results.decisions.matching import DIGESTS, row_digests

PART = Part(
    name=DIGESTS,
    compute=lambda audit, _: Output(arrays={DIGESTS: {"input": row_digests(audit.data)}}),
    selectable=False,
    joins=lambda _: True,
)
