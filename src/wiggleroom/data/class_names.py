"""What the numbered classes of the named data sets are called. The labels themselves keep their values."""

from wiggleroom.data.labelled import LabelledData

_FASHION = ("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot")
_CIFAR = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
_BY_SET = {"fashion-mnist": _FASHION, "cifar10": _CIFAR}  # The others' classes are digits, which name themselves.


def class_names(data: LabelledData) -> dict[str, str] | None:
    """The name of each label, where the data set has names and its own labels are in use."""
    source = data.source
    if source is None or source.name not in _BY_SET or source.options.get("labels"):
        return None
    names = {str(number): name for number, name in enumerate(_BY_SET[source.name])}
    return {label: names[label] for label in data.classes if label in names} or None
