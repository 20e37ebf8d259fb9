"""Reads back what was written, and holds it against the source less the decisions.

Nothing here is shared with the writers: it knows only the plan, and reads both sides afresh, one shard at a time.
Each function raises `NotIntactError` with the first difference.
"""

from wiggleroom.cleaning.checking.arrays import check_arrays, check_samples
from wiggleroom.cleaning.checking.folders import check_description, check_folder, check_photos
from wiggleroom.cleaning.checking.tables import check_frame, check_table

__all__ = [
    "check_arrays",
    "check_description",
    "check_folder",
    "check_frame",
    "check_photos",
    "check_samples",
    "check_table",
]
