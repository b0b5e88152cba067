"""Scoring one added node in a warm process, against predicting on the grown tables."""

from functools import partial

import click
import numpy as np
import pandas as pd

import hogzoo
from benchmarks.timing import race


def tables(nodes: int) -> dict[str, pd.DataFrame]:
    data = hogzoo.generate(nodes, num_features=32, num_splits=1)
    frame = pd.DataFrame(data.features.numpy()).add_prefix("x")
    sources, targets = (ends.numpy() for ends in data.graph.edges())
    edges = pd.DataFrame({"source": sources, "target": targets}).query("source < target")
    return {"nodes": frame.assign(id=np.arange(nodes), label=data.labels.numpy()), "edges": edges}


@click.command(help=__doc__)
@click.option("--models", default="hog-plus,boosted-trees,sage,gcn,hog-gcn")
@click.option("--nodes", default=20_000)
def main(models: str, nodes: int) -> None:
    given = tables(nodes)
    new = {
        "nodes": given["nodes"][:1].drop(columns="label").assign(id=nodes),
        "edges": pd.DataFrame({"source": nodes, "target": range(0, nodes, nodes // 10)}),
    }
    grown = {name: pd.concat([given[name], new[name]]) for name in given}

    def values(predict: object, run: hogzoo.Run, frames: dict[str, pd.DataFrame]) -> np.ndarray:
        return predict(run, **frames).values[-1].numpy()  # type: ignore[operator]

    for model in models.split(","):
        run = hogzoo.train(model, hogzoo.load(**given), epochs=20)
        sides = {
            "predict_new": partial(values, hogzoo.predict_new, run, new),
            "predict": partial(values, hogzoo.predict, run, grown),
        }
        np.testing.assert_allclose(*(side() for side in sides.values()), atol=1e-4)
        times = ", ".join(f"{name} {time:.0f} ms" for name, time in race(sides).items())
        print(f"{model}: {times}", flush=True)


if __name__ == "__main__":
    main()
