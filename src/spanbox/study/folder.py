"""A study's folder. It is filled in place: each stage is published by itself, and a rerun replaces the report."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from spanbox.core.errors import SpanboxError, StrPath, require, some
from spanbox.io.manifest import VERSION, Manifest, manifest_text, read_manifest
from spanbox.runtime.inventory import MANIFEST, checksum, is_empty, users_files
from spanbox.runtime.outputs import claimed, refuse_input_within, write_together, write_whole

PAGE = "report.html"
_REPORT_FILE = re.compile(r"report\.(html|md)|samples-\d+\.jpg")
_MANIFEST = Manifest(VERSION, "study")


@contextmanager
def claimed_study(folder: Path, inputs: Iterable[StrPath]) -> Iterator[None]:
    """Other files of the user's may lie in the folder, since only the report is ever replaced."""
    manifest = read_manifest(folder)
    require(manifest is None or manifest.format == "study", f"{folder} holds something other than a study")
    refuse_input_within(folder, inputs)
    if manifest is None and not is_empty(folder):
        raise SpanboxError("is a folder that spanbox did not write, so no study is put in it", folder)
    with claimed(folder / PAGE, force=True):
        if not (folder / MANIFEST).exists():
            write_whole(folder / MANIFEST, manifest_text(_MANIFEST, {}))
        _old_report(folder)
        yield


def write_report(folder: Path, files: Mapping[str, bytes]) -> None:
    """The manifest comes first, so that it lists whichever of the files a kill leaves."""
    manifest = manifest_text(_MANIFEST, {name: checksum(data) for name, data in files.items()})
    stale = dict.fromkeys(name for name in _old_report(folder) if name not in files)
    write_together({folder / name: data for name, data in {MANIFEST: manifest, **stale, **files}.items()})


def _old_report(folder: Path) -> list[str]:
    names = sorted(path.name for path in folder.iterdir() if _REPORT_FILE.fullmatch(path.name))
    if edited := users_files(folder, names):
        cause = f"the report would replace files that spanbox did not write, or that have changed since: {some(edited)}"
        raise SpanboxError(f"{cause}. Move them and run the study again; its finished stages are kept", folder)
    return names
