"""Trained models held against the audited data. PyTorch is needed only for models that have gradients."""

from wiggleroom.models.fooling import DeepFoolResult, deepfool
from wiggleroom.models.probing import probe

__all__ = ["DeepFoolResult", "deepfool", "probe"]
