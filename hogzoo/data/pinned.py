"""Files of the named data sets: fetched from fixed commits, and checked at every read."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path

from hogzoo.cache import cache_folder
from hogzoo.data import storage
from hogzoo.errors import DataError

_GITHUB = "https://raw.githubusercontent.com"
ORIGINS = {
    "geom-gcn": f"{_GITHUB}/graphdml-uiuc-jlu/geom-gcn/f1fc0d14b3b019c562737240d06ec83b07d16a8f",
    "heterophilous-graphs": (
        f"{_GITHUB}/yandex-research/heterophilous-graphs/a431395582e929d88271309716bea4fe24ce6318"
    ),
}


def read_pinned(relative: str) -> bytes:
    """The verified content of a file, from ``HOGZOO_DATA``, the cache or the network."""
    origin, path_in_origin = relative.split("/", 1)
    url = f"{ORIGINS[origin]}/{path_in_origin}"
    if path := storage.supplied(relative):
        if content := _verified(path, relative):
            return content
        raise _damaged(path, url)

    cached = cache_folder() / relative
    if cached.exists() and (content := _verified(cached, relative)):
        return content
    advice = f"Get {url} and put it at {storage.places(relative)}."
    if storage.is_offline():
        if cached.exists():
            raise _damaged(cached, url)
        raise DataError(f"{cached.name} is missing, and HOGZOO_OFFLINE forbids downloads. {advice}")
    with storage.scratch_folder() as scratch:
        partial = scratch / cached.name
        storage.download(url, partial, advice)
        if not (content := _verified(partial, relative)):
            raise DataError(f"The download of {cached.name} has the wrong checksum. {advice}")
        storage.publish(partial, cached)
    return content


@cache
def checksums() -> dict[str, str]:
    """``scheme:digest`` for each file."""
    lines = files("hogzoo.data").joinpath("checksums.txt").read_text().splitlines()
    return dict(line.split() for line in lines if not line.startswith("#"))


def _verified(path: Path, relative: str) -> bytes | None:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    scheme, expected = checksums()[relative].split(":")
    if scheme == "git-blob":
        digest = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
    else:
        digest = hashlib.new(scheme, content).hexdigest()
    return content if digest == expected else None


def _damaged(path: Path, url: str) -> DataError:
    return DataError(
        f"{path} is truncated or is the wrong file: its checksum differs. Replace it with {url}."
    )
