"""The ``ogbn-*`` data sets by name: found, or downloaded from OGB's own address."""

import csv
import zlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from hogzoo.cache import cache_folder
from hogzoo.data import storage
from hogzoo.data.ogb_folder import is_ogb_folder, read_ogb_folder
from hogzoo.data.options import ReadOptions
from hogzoo.data.raw import RawData
from hogzoo.errors import DataError


def read_ogb(name: str) -> RawData:
    details = published_details(name)
    relative = name.replace("-", "_")
    advice = (
        f"Unzip {details['url']} and move its {details['download_name']} folder to "
        f"{storage.places(relative)}."
    )
    folder = storage.supplied(relative) or cache_folder() / relative
    if not folder.exists():
        if storage.is_offline():
            raise DataError(f"{name} is missing, and HOGZOO_OFFLINE forbids downloads. {advice}")
        _download(details, folder, advice)
    try:
        raw = read_ogb_folder(folder, ReadOptions(on_disk=False))
    except DataError as error:
        raise DataError(f"{error} {advice}") from error
    assert isinstance(raw, RawData)  # nothing is left on disk
    if raw.splits is None:
        raise DataError(f"{folder}: missing split/{details['split']}. {advice}")
    return replace(raw, undirected=details["add_inverse_edge"] == "True", ogb_evaluator=name)


def published_details(name: str) -> dict[str, str]:
    """One data set's column in the table that the ``ogb`` package ships."""
    table = files("ogb").joinpath("nodeproppred").joinpath("master.csv").read_text()
    return {row[""]: row[name] for row in csv.DictReader(table.splitlines())}


def _download(details: dict[str, str], folder: Path, advice: str) -> None:
    with storage.scratch_folder() as scratch:
        storage.download(details["url"], scratch / "download.zip", advice, progress=True)
        try:
            with ZipFile(scratch / "download.zip") as archive:
                archive.extractall(scratch)
        except (BadZipFile, EOFError, zlib.error) as error:
            raise DataError(f"The download is damaged ({error}). {advice}") from error
        unpacked = scratch / details["download_name"]
        if not is_ogb_folder(unpacked):
            raise DataError(f"The download is not an OGB data set. {advice}")
        try:
            storage.publish(unpacked, folder)
        except OSError:
            if not is_ogb_folder(folder):  # otherwise another process finished first
                raise
