"""Writers that follow each format's real layout."""

import gzip
import io
import json
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def idx(array):
    return struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape) + array.astype(np.uint8).tobytes()


def idx_folder(folder, x, y, prefix="train", mark="-", packed=False):
    folder.mkdir(parents=True, exist_ok=True)
    for name, array in ((f"images{mark}idx3", x), (f"labels{mark}idx1", y)):
        content = gzip.compress(idx(array)) if packed else idx(array)
        (folder / f"{prefix}-{name}-ubyte{'.gz' * packed}").write_bytes(content)
    return folder


def planes(x):
    return x.transpose(0, 3, 1, 2).reshape(len(x), -1)


def python2_batch(x, y, key=b"labels"):
    """As Python 2 pickled it, at protocol 2, with byte strings."""

    def text(value):
        return b"T" + struct.pack("<I", len(value)) + value

    def number(value):
        return b"J" + struct.pack("<i", value)

    dtype = (
        b"cnumpy\ndtype\n" + text(b"u1") + b"K\x00K\x01\x87R(K\x03" + text(b"|") + b"NNN" + number(-1) * 2 + b"K\x00tb"
    )
    array = b"cnumpy.core.multiarray\n_reconstruct\nq\x01cnumpy\nndarray\nK\x00\x85" + text(b"b") + b"\x87R(K\x01"
    array += number(len(x)) + number(3072) + b"\x86" + dtype + b"\x89" + text(planes(x).tobytes()) + b"tb"
    return b"\x80\x02}(" + text(b"data") + array + text(key) + b"](" + b"".join(map(number, y)) + b"eu."


def binary_batch(x, *labels):
    return np.column_stack([*labels, planes(x)]).astype(np.uint8).tobytes()


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return file.getvalue()


def raw_png(width, height, depth, colour_type, rows):
    def chunk(kind, content):
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")


def class_folders(root, x, y):
    for row, (pixels, label) in enumerate(zip(x, y, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        (root / str(label) / f"{row:04}.png").write_bytes(png(pixels))
    return root


def hugging_face(path, x, y, names):
    features = {"image": {"_type": "Image"}, "label": {"names": names, "_type": "ClassLabel"}}
    table = pa.table({"image": [{"bytes": png(pixels), "path": None} for pixels in x], "label": y})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})}), path)
    return path


def saved_dataset(folder, x, y, names):
    """As `save_to_disk` writes one split."""
    table = pq.read_table(hugging_face(folder / "rows.parquet", x, y, names))
    (folder / "rows.parquet").unlink()
    name = "data-00000-of-00001.arrow"
    with pa.ipc.new_stream(str(folder / name), table.schema) as writer:
        writer.write_table(table)
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": name}]}))
    (folder / "dataset_info.json").write_text("{}")
    return folder
