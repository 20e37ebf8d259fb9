"""`wiggleroom.load`."""

from __future__ import annotations

from wiggleroom._core.progress import Progress
from wiggleroom._core.runner import thread_count
from wiggleroom.data.dataset import Dataset
from wiggleroom.data.loading import read
from wiggleroom.data.reading import Reading
from wiggleroom.embedding.embedder import embed
from wiggleroom.options.declaring import keywords_of
from wiggleroom.options.reading import LoadOptions


@keywords_of(LoadOptions)
def load(source: object, options: LoadOptions) -> Dataset:
    """Read and check labelled data.

    `source` is a path, a name such as "digits", an array or tensor, a DataFrame, or a PyTorch or Hugging Face
    data set. `labels` is an array or a file, for sources that hold none. The keywords mirror the command's
    reading options. `embed` may also be a function from a list of RGB images, or of texts, to their vectors.
    """
    reading = Reading(options.for_reading(), Progress(options.quiet), thread_count(options.threads), embedder=embed)
    return Dataset(read(source, reading))
