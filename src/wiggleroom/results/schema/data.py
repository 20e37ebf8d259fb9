"""What the summary says of the data itself."""

from typing import Annotated

from wiggleroom.data.provenance import Embedding
from wiggleroom.results.schema.section import Section


class DataSummary(Section):
    place = "data"
    samples: Annotated[int, "How many samples are in use."]
    classes: Annotated[int, "How many classes they have."]
    shape: Annotated[tuple[int, ...], "The shape of one sample's features."]
    skipped: Annotated[int, "Rows that could not be used."]
    excluded: Annotated[int, "Rows that --exclude left out."]
    name: Annotated[str, "The name of the file, folder or data set."]
    scale: Annotated[int | float, "What the stored values are divided by."]
    range: Annotated[tuple[float, float], "The least and the greatest value, after that."]
    class_sizes: Annotated[dict[str, int], "How many samples each class has."]
    class_names: Annotated[dict[str, str] | None, "What each label is called, for a named data set."] = None
    embedding: Annotated[Embedding | None, "With --embed: what made the features."] = None

    def called(self, label: str) -> str:
        """A class as people know it: "Shirt (6)", or just its label."""
        name = (self.class_names or {}).get(label)
        return label if name is None else f"{name} ({label})"
