"""NumPy's `.npz` and `.npy` files, and folders of `.npy` files. Pickled objects are never loaded."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from spanbox.core.arrays import Array
from spanbox.core.errors import SpanboxError, StrPath
from spanbox.media.names import files_below

UNPACKED_LIMIT = 16 << 30


class ArrayStore(Mapping[str, Array]):
    """Arrays by name, read when they are asked for."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        self._files: dict[str, str] = {}
        with _errors(path):
            if self.path.is_dir():
                self._files = {str(Path(f).relative_to(path))[:-4]: f for f in files_below(self.path, [".npy"])}
            elif self.path.suffix.lower() == ".npy":
                self._files = {self.path.stem: str(path)}
            else:
                self._archive = zipfile.ZipFile(path)
                if any(entry.file_size > UNPACKED_LIMIT for entry in self._archive.infolist()):
                    raise SpanboxError(f"holds an array past the limit of {UNPACKED_LIMIT >> 30} GiB", path)
                self._files = {name[:-4]: "" for name in self._archive.namelist() if name.endswith(".npy")}

    def __getitem__(self, name: str) -> Array:
        file = self._files[name]
        with _errors(file or self.path), Path(file).open("rb") if file else self._archive.open(f"{name}.npy") as data:
            return np.asarray(np.lib.format.read_array(data, allow_pickle=False))

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


@contextmanager
def _errors(path: StrPath) -> Iterator[None]:
    try:
        yield
    except SpanboxError:
        raise
    except (OSError, ValueError, EOFError, MemoryError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise SpanboxError(f"cannot be read as NumPy arrays ({error})", path) from error
