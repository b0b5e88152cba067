"""Training, on one split and seed or several."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from typing import Any, Literal

import torch

from hogzoo.data import Dataset, load
from hogzoo.data.partitioned import DividedDataset
from hogzoo.errors import SettingError
from hogzoo.runs.checks import choose_seeds, choose_splits
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request, default_model
from hogzoo.runs.run import Result, Run
from hogzoo.runs.runner import Runner
from hogzoo.saving.files import Location
from hogzoo.training import Preparer


def train(model: Any = None, data: Any = "demo", *, split: int = 0, **options: Any) -> Run:
    """Train on one split. The options are those of :func:`train_splits`."""
    if {"splits", "seeds"} & options.keys() or isinstance(split, str | Sequence):
        raise SettingError(
            "train takes one split and seed, such as split=0. For several, use train_splits."
        )
    return train_splits(model, data, splits=[split], **options).runs[0]


@torch.inference_mode(False)
def train_splits(
    model: Any = None,
    data: Any = "demo",
    *,
    splits: Sequence[int] | Literal["all"] = "all",
    seed: int = 0,
    seeds: Sequence[int] | None = None,
    presets: bool = True,
    out: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Train a fresh model for each split and seed, keeping the epoch that is best on validation.

    Args:
        model: A name, ``"package.module:Factory"``, or your own model; see :func:`hogzoo.adapt`.
            By default ``hog-plus``, but ``hog-gcn`` on a named data set or a partition.
        data: Anything that :func:`hogzoo.load` takes.
        seeds: Several, in place of ``seed``.
        presets: Start from the settings shipped for this model on this named data set, if any.
        out: A folder for checkpoints and the finished runs. ``resume`` goes on from its
            checkpoint; ``overwrite`` replaces its run once the new one has finished.
        settings: The model's and optimiser's, such as ``epochs``, ``patience`` and ``lr``. Also:

            - ``device``, ``backend``, ``batch_size`` and ``fanout``. Batch size 0 is full-batch;
              with neither it nor ``fanout``, the sizes and the machine decide.
            - ``metrics``: names or functions, reported beside the one that chooses the epoch.
            - ``refit``: then train again on every label, for the chosen number of epochs.
            - ``callbacks``, ``optimiser`` and ``scheduler``.

    If ``torch.distributed`` is initialised, its processes train together, and each must make this
    same call.
    """
    if {"nodes", "edges"} <= settings.keys():
        raise SettingError("Pass tables as the data: data=hogzoo.load(nodes=..., edges=...).")
    if model is None:
        model = default_model(data := load(data))
    request, chosen = Request.of(model, settings), choose_seeds([seed] if seeds is None else seeds)
    return carry_out(request, data, splits, chosen, presets, out, resume, overwrite, progress)


def carry_out(
    request: Request,
    data: Any,
    splits: Sequence[int] | str,
    seeds: list[int],
    presets: bool,
    out: Location | None,
    resume: bool,
    overwrite: bool,
    progress: bool,
) -> Result:
    if out is None and (resume or overwrite):
        raise SettingError("Resuming and overwriting need a run folder (--out).")
    data = load(data)
    chosen = choose_splits(data, splits)
    with _runner(request.with_preset(data) if presets else request, data, chosen) as runner:
        return _train_each(runner, list(product(chosen, seeds)), out, resume, overwrite, progress)


def _runner(request: Request, data: Dataset, splits: list[int]) -> AbstractContextManager[Runner]:
    if isinstance(data, DividedDataset):
        from hogzoo.runs.across import across_machines

        return across_machines(request.out_of_memory(), data, splits)
    return nullcontext(Runner(request, Preparer(data)))


def _train_each(
    runner: Runner,
    pairs: list[tuple[int, int]],
    out: Location | None,
    resume: bool,
    overwrite: bool,
    progress: bool,
) -> Result:
    report = Progress(progress and runner.processes.rank == 0)
    for note in (
        *runner.data.notes,
        *([runner.request.preset.note] if runner.request.preset else []),
    ):
        report.say(note)
    if out is None:
        report.say(runner.description())
        return Result(tuple(runner.finish(runner.trainer(*p), p[0], report) for p in pairs))

    from hogzoo.runs.checkpoint import Checkpoints

    checkpoints = Checkpoints(out, runner, pairs)
    with checkpoints.holding(overwrite, resume):
        runs = checkpoints.finished
        for split, seed in pairs[len(runs) :]:
            report.say(runner.description())
            checkpoints.restore(trainer := runner.trainer(split, seed))
            if trainer.history:
                report.say(f"Resuming split {split} after epoch {len(trainer.history)}.")
            runs.append(runner.finish(trainer, split, report, checkpoints.after_epoch))
        checkpoints.commit()
    report.say(f"The run is saved in {out}.")
    return Result(tuple(runs))
