"""Perceptual distance, coherence and curvature.

The definitions are those of "Golyadkin Confronts Perceptual Distance and Curvatures". docs/perception.md maps
each equation to its function.
"""

from wiggleroom.perception.coherence import failure_rate, testing_accuracy
from wiggleroom.perception.finite import FiniteSpace
from wiggleroom.perception.line import WeberLine
from wiggleroom.perception.nearest import NearestInSteps
from wiggleroom.perception.observer import Observer

__all__ = ["FiniteSpace", "NearestInSteps", "Observer", "WeberLine", "failure_rate", "testing_accuracy"]
