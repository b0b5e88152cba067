"""Training, on one split or several."""

from collections.abc import Sequence
from typing import Any, Literal

import torch

from hogzoo.data import load
from hogzoo.errors import SettingError
from hogzoo.runs.checks import choose_splits
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request
from hogzoo.runs.run import Result, Run
from hogzoo.runs.runner import Runner
from hogzoo.saving.files import Location
from hogzoo.training import Preparer


def train(model: Any = "hog-gcn", data: Any = "demo", *, split: int = 0, **options: Any) -> Run:
    """Train on one split. The options are those of :func:`train_splits`."""
    if "splits" in options or isinstance(split, str | Sequence):
        raise SettingError("train takes one split, such as split=0. For several, use train_splits.")
    return train_splits(model, data, splits=[split], **options).runs[0]


@torch.inference_mode(False)
def train_splits(
    model: Any = "hog-gcn",
    data: Any = "demo",
    *,
    splits: Sequence[int] | Literal["all"] = "all",
    seed: int = 0,
    presets: bool = True,
    out: Location | None = None,
    resume: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Train a fresh model on each split, keeping the epoch that is best on validation.

    Args:
        model: A name, ``"package.module:Factory"``, or your own model; see :func:`hogzoo.adapt`.
        data: Anything that :func:`hogzoo.load` takes.
        presets: Start from the settings shipped for this model on this named data set, if any.
        out: A folder for checkpoints and the finished runs. ``resume`` goes on from its
            checkpoint; ``overwrite`` replaces its run once the new one has finished.
        settings: The model's and optimiser's, such as ``epochs``, ``patience`` and ``lr``; and
            ``device``, ``backend``, ``batch_size`` and ``fanout``. Batch size 0 is full-batch; with
            neither it nor ``fanout``, the sizes and the machine decide.

    If ``torch.distributed`` is initialised, its processes train together, and each must make this
    same call.
    """
    if out is None and (resume or overwrite):
        raise SettingError("Resuming and overwriting need a run folder (--out).")
    if {"nodes", "edges"} <= settings.keys():
        raise SettingError("Pass tables as the data: data=hogzoo.load(nodes=..., edges=...).")
    request, data = Request.of(model, settings), load(data)
    chosen = choose_splits(data, splits)
    runner = Runner(request.with_preset(data) if presets else request, Preparer(data))
    report = Progress(progress and runner.processes.rank == 0)
    for note in data.notes:
        report.say(note)
    if runner.request.preset:
        report.say(runner.request.preset.note)
    if out is None:
        _announce(runner, report)
        return Result(tuple(runner.finish(runner.trainer(s, seed), s, report) for s in chosen))
    return _train_into(out, runner, chosen, seed, report, overwrite, resume)


def _announce(runner: Runner, report: Progress) -> None:
    processes = f", in {runner.processes.size} processes" if runner.processes.size > 1 else ""
    report.say(f"Training {runner.model.name} on {runner.data.name}: {runner.plan}{processes}.")


def _train_into(
    out: Location,
    runner: Runner,
    splits: list[int],
    seed: int,
    report: Progress,
    overwrite: bool,
    resume: bool,
) -> Result:
    from hogzoo.runs.checkpoint import Checkpoints
    from hogzoo.saving.folder import RunFolder

    checkpoints = Checkpoints(RunFolder(out), runner, splits, int(seed))
    with checkpoints.holding(overwrite, resume):
        runs = checkpoints.finished
        for split in splits[len(runs) :]:
            _announce(runner, report)
            trainer = runner.trainer(split, seed)
            checkpoints.restore(trainer)
            if trainer.history:
                report.say(f"Resuming split {split} after epoch {len(trainer.history)}.")
            runs.append(runner.finish(trainer, split, report, checkpoints.after_epoch))
        result = Result(tuple(runs))
        checkpoints.commit(result)
    report.say(f"The run is saved in {out}.")
    return result
