"""Finding planted clips, and planted blurred or dark photos, among photos of ants and bees.

    WIGGLEROOM_TEST_DATA=FOLDER python benchmarks/photos.py [pixels] [embeddings]

The folder holds ants-bees.tar.xz, with class folders under ants-bees/train/. docs/findings.md has the method.
"""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

import wiggleroom as wr

MEASURED_ON = {"pixels": {"size": 64}, "embeddings": {"embed": "facebook/dinov2-small", "size": 112}}
CLIPS = 12
LENGTHS = (10, 30, 100)
PAN = 0.004  # of a frame's side, from one frame to the next
SPOILT_OF_A_KIND = 30


def clip_of(file: Path, random: np.random.Generator) -> np.ndarray:
    """A camera pans over the photo, with flicker and noise."""
    photo = Image.open(file).convert("RGB")
    side, angle = 0.7 * min(photo.size), random.uniform(0, 2 * np.pi)
    moves = np.outer(np.arange(max(LENGTHS)) - max(LENGTHS) / 2, [np.cos(angle), np.sin(angle)]) * PAN * side
    corners = (np.array(photo.size) - side) / 2 + moves
    frames = np.array([photo.resize((112, 112), box=(*corner, *(corner + side))) for corner in corners])
    frames = frames * random.normal(1, 0.02, (len(frames), 1, 1, 1)) + random.normal(0, 3, frames.shape)
    return frames.clip(0, 255).astype(np.uint8)


def clip_figures(files: list[Path], way: str) -> dict[str, str]:
    random = np.random.default_rng(0)
    chosen = [files[place] for place in random.choice(len(files), CLIPS, replace=False)]
    clips = np.array([clip_of(file, random) for file in chosen])
    figures = {}
    for length in LENGTHS:
        frames, clip = np.concatenate(clips[:, :length]), np.repeat(np.arange(CLIPS), length)
        labels = np.array([file.parent.name for file in chosen])[clip]
        for name, held in {"frame": random.random(len(clip)) < 0.2, "clip": clip < CLIPS // 4}.items():
            against = frames[held], labels[held]
            result = wr.audit(
                frames[~held], labels[~held], against=against, only="outliers", **MEASURED_ON[way], quiet=True
            )
            share = result.summary["against"]["clustered_share"]
            figures[f"{length} frames, split by {name}: clustered"] = f"{share:.1%} of {held.sum()}"
    return figures


def spoilt_figures(files: list[Path], way: str) -> dict[str, str]:
    random = np.random.default_rng(0)
    edits = {
        "blurred": lambda photo: photo.filter(ImageFilter.GaussianBlur(random.uniform(1.5, 5))),
        "dark": lambda photo: ImageEnhance.Brightness(photo).enhance(random.uniform(0.1, 0.3)),
    }
    photos = [file for file in files if file.suffix == ".jpg"]
    kinds = dict(zip(random.permutation(photos), [*edits] * SPOILT_OF_A_KIND, strict=False))
    for file, kind in kinds.items():
        edits[kind](Image.open(file).convert("RGB")).save(file, quality=85)
    folder = files[0].parents[1]
    samples = wr.audit(folder, only="outliers", quiet=True, **MEASURED_ON[way]).samples
    planted = samples["id"].map(lambda name: kinds.get(folder / name, "other"))
    reasons = samples["outlier_reason"].fillna("")
    figures = {
        f"{kind}: flagged so": f"{(reasons[planted == kind] == kind).sum()} of {SPOILT_OF_A_KIND}" for kind in edits
    }
    others = samples[(planted == "other") & samples["outlier"]]
    named = ", ".join(others["id"] + " (" + others["outlier_reason"] + ")")
    return figures | {"others flagged": f"{len(others)} of {(planted == 'other').sum()}: {named}"}


def main(ways: list[str]) -> None:
    if "WIGGLEROOM_TEST_DATA" not in os.environ or not set(ways) <= set(MEASURED_ON):
        sys.exit(__doc__)
    for way in ways:
        with tempfile.TemporaryDirectory() as scratch:
            with tarfile.open(Path(os.environ["WIGGLEROOM_TEST_DATA"], "ants-bees.tar.xz")) as archive:
                archive.extractall(scratch, filter="data")
            files = sorted(Path(scratch, "ants-bees", "train").glob("*/*"))
            print(f"\n| on {way} | |\n| --- | --- |")
            for name, figure in (clip_figures(files, way) | spoilt_figures(files, way)).items():
                print(f"| {name} | {figure} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(MEASURED_ON))
