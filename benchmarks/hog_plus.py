"""The accuracy of hog-plus beside simpler models, and the search for its shipped settings."""

import dgl
import torch

import hogzoo
from benchmarks.accuracy import (
    BUDGET,
    EQUAL,
    PATIENT,
    WEBKB,
    Budgets,
    Study,
    command,
    means,
    searched,
)
from hogzoo.models import MODELS

PLUS = "hog-plus"
RIVALS = ("mlp", "gcn", "sage", "linkx", "boosted-trees")
NEWER: Budgets = {
    **dict.fromkeys(("chameleon-filtered", "squirrel-filtered"), (12, (0, 1, 2))),
    **dict.fromkeys(("minesweeper", "tolokers"), (10, (0,))),
}
LONGER: Budgets = {
    **dict.fromkeys(WEBKB[:3], (30, tuple(range(10)))),
    **dict.fromkeys(("cora", "citeseer"), (16, (0, 1, 2))),
    "film": (20, (0, 1)),
}
# Minesweeper is solved by long chains of deduction, which are past the search's depth and epochs.
DEEP = {"layers": 12, "norm": "batch", "graph_dropout": 0.2, "graph_decay": 0.3}
DEEP_SOURCE = "the best of 6 deep settings on the validation nodes of 1 of 10 splits"


def tastes(nodes: int = 3000, classes: int = 3, degree: int = 12) -> dgl.DGLGraph:
    """A graph whose classes show only in who is linked to whom.

    Each node attracts the classes to its own degrees, whatever its own class. Features are noise.
    """
    rng = torch.Generator().manual_seed(0)
    labels = torch.randint(classes, (nodes,), generator=rng)
    appeal = torch.randn(classes, nodes, generator=rng).exp()
    chosen = torch.multinomial(appeal[labels], degree, generator=rng).flatten()
    choosers = torch.arange(nodes).repeat_interleave(degree)
    graph = dgl.to_bidirected(dgl.graph((choosers, chosen), num_nodes=nodes))
    graph.ndata.update(feat=torch.randn(nodes, 8, generator=rng), label=labels)
    return graph


class HOGPlus(Study):
    """hog-plus untuned, and the settings that ship. The same command resumes."""

    def shipped(self) -> None:
        deep = self.compare("plus-deep", [(PLUS, DEEP)], ["minesweeper"], epochs=500, patience=150)
        candidates = [
            (self.search("plus-seven", [PLUS], EQUAL, **BUDGET), searched(EQUAL)),
            (self.search("plus-newer", [PLUS], NEWER, **PATIENT), searched(NEWER)),
            (self.search("plus-longer", [PLUS], LONGER, **PATIENT), searched(LONGER)),
            (deep, {"minesweeper": DEEP_SOURCE}),
        ]
        self.ship(PLUS, [*MODELS[PLUS].search_space], candidates)

    def untuned(self) -> None:
        named = {name: name for name in (*EQUAL, *NEWER, "chameleon", "squirrel")}
        graphs, models = named | {"tastes": hogzoo.load(tastes())}, [*RIVALS, PLUS]
        found, rows = self.compare("plus-untuned", models, graphs, baseline=PLUS), []
        for name in graphs:
            *rivals, ours = scores = means(found, ((model, name) for model in models))
            rows.append([name, *(f"{x:.1f}" for x in scores), f"{ours - max(rivals):+.1f}"])
        self.write("plus-untuned", rows, ["", *(f"`{m}`" for m in models), "Lead"])


if __name__ == "__main__":
    command(HOGPlus, ("untuned", "shipped"))()
