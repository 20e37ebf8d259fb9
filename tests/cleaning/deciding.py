"""Twelve samples of three classes, and the decisions that the tests make on them."""

import numpy as np
import pandas as pd
from PIL import Image

import wiggleroom as wr

X = np.random.default_rng(0).integers(1, 200, (12, 2))
CODES = np.arange(12) % 3
NAMES = np.array(["ant", "bee", "caterpillar"])
KEPT = [1, 2, 3, 4, 6, 7, 8, 9, 10]


def frame(labels=NAMES[CODES]):
    return pd.DataFrame({"a": X[:, 0], "label": labels, "b": X[:, 1] / 4})


def save_photos(folder, names):
    for seed, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)).save(folder / name, "PNG")


def files(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def decide(folder, decisions):
    lines = [
        f"{row},,{action}," if action in ("keep", "drop") else f"{row},,relabel,{action}"
        for row, action in decisions.items()
    ]
    (folder / "decisions.csv").write_text("\n".join(["index,id,action,label", *lines, ""]), "utf-8")


def decided(source, folder, **options):
    """An audit in which rows 0, 5 and 11 are dropped, and row 3 gets the label of row 8."""
    result = wr.audit(source, out=folder / "result", only="linf", quiet=True, **options)
    decide(folder / "result", {0: "drop", 5: "drop", 11: "drop", 3: result.samples["label"][8], 4: "keep"})
    return result


def round_trip(source, destination, labels_after=None, **options):
    """Audits, decides and writes, and holds what is read back against what was decided."""
    result = decided(source, destination.parent, **options)
    summary = wr.clean(result, decisions=True, write=destination, quiet=True).attrs
    before = wr.load(source, quiet=True, **options)
    after = wr.load(destination, quiet=True, **options | ({"labels": labels_after} if labels_after else {}))
    labels = before.y
    labels[3] = labels[8]
    kept = ~np.isin(before.rows, [0, 5, 11])
    expected = list(zip(map(np.ndarray.tobytes, before.x[kept]), labels[kept], strict=True))
    found = list(zip(map(np.ndarray.tobytes, after.x), after.y, strict=True))
    assert sorted(found) == sorted(expected) if before.ids[0].endswith(".png") else found == expected
    return summary
