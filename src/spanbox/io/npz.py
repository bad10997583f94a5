"""NumPy's `.npz` and `.npy` files, and folders of `.npy` files. Pickled objects are never loaded."""

import math
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.dataset import Items
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.io.files import existing
from spanbox.io.name_matcher import match_names
from spanbox.io.names import files_by_name

UNPACKED_LIMIT = 16 << 30


class ArrayStore(Mapping[str, Array]):
    """Arrays by name, read when they are asked for."""

    def __init__(self, path: StrPath) -> None:
        self.path = existing(path)
        self._files: dict[str, str] = {}
        with _errors(path):
            if self.path.is_dir() or self.path.suffix.lower() == ".npy":
                self._files = {name[:-4]: file for name, file in files_by_name(self.path, [".npy"]).items()}
            else:
                self._archive = zipfile.ZipFile(path)
                if any(entry.file_size > UNPACKED_LIMIT for entry in self._archive.infolist()):
                    raise SpanboxError(f"holds an array past the limit of {UNPACKED_LIMIT >> 30} GiB", path)
                self._files = {name[:-4]: "" for name in self._archive.namelist() if name.endswith(".npy")}

    def __getitem__(self, name: str) -> Array:
        file = self._files[name]
        with _errors(file or self.path), Path(file).open("rb") if file else self._archive.open(f"{name}.npy") as data:
            size = Path(file).stat().st_size if file else self._archive.getinfo(f"{name}.npy").file_size
            if (declared := _declared_bytes(data)) > size:
                raise SpanboxError(f"is cut off: `{name}` declares {declared:,} bytes, but has {size:,}", self.path)
            data.seek(0)
            return np.asarray(np.lib.format.read_array(data, allow_pickle=False))

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def _declared_bytes(data: IO[bytes]) -> int:
    """NumPy would set this much memory aside before it finds the file too short."""
    npy = np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(data) == (1, 0) else npy.read_array_header_2_0)(data)
    return 0 if dtype.hasobject else math.prod(shape) * dtype.itemsize


@contextmanager
def _errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except SpanboxError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise SpanboxError(f"cannot be read as NumPy arrays ({error})", path) from error


def snippet_arrays(items: Items, store: Mapping[str, Array], what: str) -> Iterator[Array]:
    """Each video's array. One named `VIDEO/features` or `VIDEO/scores` counts as the video's too."""
    keys, source = list(store), getattr(store, "path", None)
    rows = match_names(list(map(str, items.id)), [key.removesuffix(f"/{what}") for key in keys], source)
    if (rows < 0).any():
        missing = ", ".join(map(str, items.id[rows < 0]))
        raise SpanboxError(f"the {what} are missing for {(rows < 0).sum():,} videos: {missing}", source)
    for id_, row in zip(items.id, rows, strict=True):
        values = np.asarray(store[keys[row]])
        if values.ndim not in (1, 2) or not values.size or values.dtype.kind not in "biuf":
            raise SpanboxError(
                f"the {what} must be numbers of shape (snippets, channels), not {values.shape}", source, f"video {id_}"
            )
        if not np.isfinite(values).all():
            raise SpanboxError(f"the {what} hold NaN or infinity", source, f"video {id_}")
        yield values.reshape(len(values), -1)
