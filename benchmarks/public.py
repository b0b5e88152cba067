"""Planetoid's public splits, beside each model's paper."""

from typing import Any

import hogzoo
from benchmarks.accuracy import Study, command, percent
from hogzoo.data.protocols import PLANETOID

# APPNP's paper has other splits, so its figures are those in GCNII's.
PUBLISHED = {
    "gcn": (81.5, 70.3, 79.0),
    "gat": (83.0, 72.5, 79.0),
    "appnp": (83.3, 71.8, 80.1),
    "gcnii": (85.5, 73.4, 80.3),
    "hog-gcn": None,
    "hog-plus": None,
}


class Public(Study):
    """Planetoid's public splits, over ten seeds. The same command resumes."""

    def table(self) -> None:
        data = {name: hogzoo.load(name, protocol="public") for name in PLANETOID}
        found = self.compare("public", [*PUBLISHED], data, seeds=range(10), presets=True)
        rows: list[Any] = []
        for model, published in PUBLISHED.items():
            theirs = [f" ({score})" for score in published] if published else [""] * len(data)
            cells = (percent(found, model, n) + each for n, each in zip(data, theirs, strict=True))
            rows.append([f"`{model}`", *cells])
        self.write("public", rows, ["Model", *data])


if __name__ == "__main__":
    command(Public, ("table",))()
