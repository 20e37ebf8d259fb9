"""Finding real leaks, planted copies and planted junk in the CIFAR-10 copy.

    WIGGLEROOM_TEST_DATA=FOLDER python benchmarks/copies.py [pixels] [embeddings]

The folder holds cifar10-jpeg.tar.xz (or that unpacked), cifar10n.csv.gz and cifair10.csv.
docs/findings.md has the method.
"""

import io
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageEnhance

import wiggleroom as wr

MEASURED_ON = {"pixels": {}, "embeddings": {"embed": "facebook/dinov2-small", "size": 112}}
ORIGINALS = 5000
COPIES_OF_A_KIND = 100
TOP = 300


def compressed(image: Image.Image) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=50)
    return Image.open(file).convert("RGB")


EDITS = {
    "compressed": compressed,
    "resized": lambda image: image.resize((24, 24)).resize(image.size),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "cropped": lambda image: image.crop((2, 2, 30, 30)).resize(image.size),
}


def planted(files: list[Path], seed: int) -> list[tuple[str, int, Image.Image]]:
    """The kind, the file whose class it joins and, if it is a copy, whose copy it is, and the image."""
    random = np.random.default_rng(seed)
    chosen = iter(random.permutation(len(files)).tolist())
    made = []
    for kind, edit in EDITS.items():
        for _, original in zip(range(COPIES_OF_A_KIND), chosen, strict=False):
            made.append((kind, original, edit(Image.open(files[original]).convert("RGB"))))
    for _ in range(30):
        made.append(("noise", next(chosen), Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8))))
    for level in np.linspace(0, 255, 10).astype(int).tolist():
        made.append(("blank", next(chosen), Image.new("RGB", (32, 32), (level,) * 3)))
    return made


def planted_figures(files: list[Path], way: str) -> dict[str, str]:
    made = [item for item in planted(files, seed=0) if way == "embeddings" or item[0] != "cropped"]
    ids = [f"{file.parent.name}/{file.name}" for file in files]
    new_ids = [f"{files[original].parent.name}/{kind}-{original}.png" for kind, original, _ in made]
    with tempfile.TemporaryDirectory() as folder:
        for file, name in zip(files, ids, strict=True):
            Path(folder, name).parent.mkdir(exist_ok=True)
            shutil.copy(file, Path(folder, name))
        for (_, _, image), name in zip(made, new_ids, strict=True):
            image.save(Path(folder, name))
        samples = wr.audit(folder, only="copies,outliers", quiet=True, **MEASURED_ON[way]).samples.set_index("id")
    group = samples["near_duplicate_of"].fillna(samples["index"])
    found: dict[str, list[bool]] = {}
    for (kind, original, _), name in zip(made, new_ids, strict=True):
        hit = group[name] == group[ids[original]] if kind in EDITS else samples["outlier"][name]
        found.setdefault(f"{kind}, {'grouped' if kind in EDITS else 'flagged'}", []).append(hit)
    others = samples.loc[ids].drop([ids[original] for kind, original, _ in made if kind in EDITS])
    figures = {name: f"{sum(hits)} of {len(hits)}" for name, hits in found.items()}
    figures["other samples grouped"] = f"{others['near_duplicate_of'].notna().mean():.2%}"
    figures["other samples flagged"] = f"{others['outlier'].mean():.2%}"
    return figures


def leak_figures(images: Path, judged: pd.DataFrame, way: str) -> dict[str, str]:
    held = wr.audit(images / "train", against=images / "test", only="copies", quiet=True, **MEASURED_ON[way]).against
    real = ("test/" + held["id"]).isin(judged.loc[judged["judgement"] == "near", "test"])
    flagged = held["leak"].notna()
    return {
        f"ciFAIR's leaks among the top {TOP}": f"{real[held['leak_score'].nlargest(TOP).index].sum()} of {real.sum()}",
        "precision of `leak`": f"{real[flagged].mean():.2f} (of {flagged.sum()})",
        "recall of `leak`": f"{flagged[real].mean():.2f}",
    }


def unpacked(data: Path, scratch: Path) -> Path:
    if (data / "cifar10-jpeg").is_dir():
        return data / "cifar10-jpeg"
    with tarfile.open(data / "cifar10-jpeg.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    return scratch / "cifar10-jpeg"


def main(ways: list[str]) -> None:
    if "WIGGLEROOM_TEST_DATA" not in os.environ or not set(ways) <= set(MEASURED_ON):
        sys.exit(__doc__)
    data = Path(os.environ["WIGGLEROOM_TEST_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        images = unpacked(data, Path(scratch))
        files = [images / name for name in pd.read_csv(data / "cifar10n.csv.gz")["file"].head(ORIGINALS)]
        judged = pd.read_csv(data / "cifair10.csv")
        for way in ways:
            print(f"\n| on {way} | |\n| --- | --- |")
            for name, figure in (planted_figures(files, way) | leak_figures(images, judged, way)).items():
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MEASURED_ON))
