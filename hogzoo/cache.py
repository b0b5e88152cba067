"""Where hogzoo keeps what it can fetch or work out again."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """The folder for downloads and derived files. It may not exist yet."""
    if folder := os.environ.get("HOGZOO_CACHE"):
        return Path(folder).expanduser()
    import pooch

    return Path(pooch.os_cache("hogzoo"))
