"""The training experiments of "Comparing Complexities of Decision Boundaries for Robust Training".

They need the torch extra; `corrupt` and `sample_radii` do not.
"""

from wiggleroom.studies.allowed_radii import sample_radii
from wiggleroom.studies.corruptions import CORRUPTIONS, corrupt
from wiggleroom.studies.network import cnn
from wiggleroom.studies.study import study

__all__ = ["CORRUPTIONS", "cnn", "corrupt", "sample_radii", "study"]
