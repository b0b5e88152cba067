"""Let DGL import beside a current torch, quietly and without the network.

A ``.pth`` file runs this at interpreter start, because ``import dgl`` usually comes before
``import hogzoo``. So it imports nothing heavy, and acts only while DGL or OGB is being imported.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # importing typing would slow the start of every Python program
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

GRAPHBOLT = "dgl.graphbolt"


def install() -> None:
    """Register the import hook, once."""
    if not any(type(finder).__name__ == DGLRepair.__name__ for finder in sys.meta_path):
        sys.meta_path.insert(0, DGLRepair())


class DGLRepair:
    """An import finder for the three names that go wrong."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == GRAPHBOLT:
            return _optional_graphbolt(path)
        if name == "dgl":
            _choose_pytorch_if_unset()
        elif name == "outdated" and _ogb_is_looking_for_updates():
            raise ImportError("hogzoo turns off OGB's version check, which uses the network")
        return None


def _choose_pytorch_if_unset() -> None:
    # With no choice made, DGL picks PyTorch too, but prints to stdout and writes under $HOME.
    folder = os.environ.get("DGLDEFAULTDIR", os.path.expanduser("~/.dgl"))
    if not os.path.exists(os.path.join(folder, "config.json")):
        os.environ.setdefault("DGLBACKEND", "pytorch")


def _ogb_is_looking_for_updates() -> bool:
    module = sys.modules.get("ogb.version")
    return module is not None and not hasattr(module, "check_outdated")


def _optional_graphbolt(path: Sequence[str] | None) -> ModuleSpec | None:
    """The real GraphBolt, which becomes an empty module only if it fails to load."""
    from importlib.machinery import PathFinder, SourceFileLoader

    class Loader(SourceFileLoader):
        def exec_module(self, module: ModuleType) -> None:
            blank = dict(vars(module))
            try:
                super().exec_module(module)
            except (ImportError, OSError) as error:
                _empty(module, blank, f"{type(error).__name__}: {error}")

    spec = PathFinder.find_spec(GRAPHBOLT, path)
    if spec is not None and spec.origin is not None:
        spec.loader = Loader(GRAPHBOLT, spec.origin)
    return spec


def _empty(module: ModuleType, blank: dict[str, object], cause: str) -> None:
    def explain(attribute: str) -> None:
        raise AttributeError(f"{GRAPHBOLT}.{attribute} cannot load beside this torch ({cause})")

    for name in [name for name in sys.modules if name.startswith(GRAPHBOLT + ".")]:
        del sys.modules[name]
    vars(module).clear()
    vars(module).update(blank, __getattr__=explain, hogzoo_load_error=cause)
    # DistDGL's server asks of every graph whether it is one of these.
    vars(module)["FusedCSCSamplingGraph"] = type("FusedCSCSamplingGraph", (), {})
