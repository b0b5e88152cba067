"""Training into a run folder, so that it can go on after an interruption."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from time import monotonic
from typing import Any

from torch import Tensor

from hogzoo.errors import RunError
from hogzoo.runs import store
from hogzoo.runs.record import RunRecord
from hogzoo.runs.run import Run
from hogzoo.runs.runner import Runner
from hogzoo.runs.writing import describe_plan, write_runs
from hogzoo.saving.files import Location
from hogzoo.saving.folder import RunFolder
from hogzoo.saving.graphs import fingerprint
from hogzoo.saving.tensors import under, with_prefix
from hogzoo.training import Epoch, Trainer

SECONDS_BETWEEN = 5.0
# A slow write waits longer, so that checkpoints take about a twentieth of the time at most.
PAUSE_FOR_EACH_SECOND_WRITING = 20


class Checkpoints:
    """Only the first process touches the folder; the others are sent what it reads."""

    def __init__(self, out: Location, runner: Runner, pairs: Sequence[tuple[int, int]]) -> None:
        self.folder, self.runner = RunFolder(out), runner
        self.splits, self.seeds = ([*dict.fromkeys(each)] for each in zip(*pairs, strict=True))
        self.finished: list[Run] = []
        self.is_complete = False
        self._fingerprint = fingerprint(runner.data)
        self._interrupted: tuple[list[dict[str, Any]], dict[str, Tensor]] | None = None
        self._due = monotonic() + SECONDS_BETWEEN

    @contextmanager
    def holding(self, overwrite: bool, resume: bool) -> Iterator[None]:
        with ExitStack() as held:

            def claim() -> tuple[dict[str, Any], dict[str, Tensor]] | None:
                held.enter_context(self.folder.writing(overwrite=overwrite, resume=resume))
                if resume and self.folder.has_checkpoint:
                    return self.folder.read_checkpoint()
                if resume and self.folder.is_finished and not overwrite:
                    with self.folder.reading():
                        return self._finished_as_checkpoint()
                return None

            if (found := self.runner.processes.from_first(claim)) is not None:
                with self.folder.reading():
                    self._continue_from(*found)
            yield

    def _request(self) -> dict[str, Any]:
        request = self.runner.request
        return {
            "model": request.model.name,
            "data": self._fingerprint,
            "metric": self.runner.data.metric,
            "splits": self.splits,
            "seeds": self.seeds,
            "metrics": list(request.metrics),
            "refit": request.refit,
        }

    def _hooks(self) -> list[str | None]:
        hooks = self.runner.request.hooks
        given = (getattr(each, "func", each) for each in (hooks.optimiser, hooks.scheduler))
        return [each and getattr(each, "__name__", type(each).__name__) for each in given]

    def _finished_as_checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        manifest, finished, tensors = self.folder.manifest(), [], dict[str, Tensor]()
        records = [RunRecord(**run) for run in manifest["runs"]]
        for run in records:
            name = store.part_name(manifest["version"], run)
            finished.append([run.model_dump(), self.folder.read(manifest, f"history-{name}.json")])
            weights = self.folder.read(manifest, f"weights-{name}.safetensors")
            tensors |= with_prefix(f"finished/{name}", weights)
        request = {
            "model": manifest["model"],
            "data": manifest["data"]["fingerprint"],
            "metric": manifest["data"]["metric"],
            "splits": [*dict.fromkeys(run.split for run in records)],
            "seeds": [*dict.fromkeys(run.seed for run in records)],
            "metrics": [*records[0].further],
            "refit": records[0].refit,
        }
        record = {"request": request, "settings": records[0].settings, "finished": finished}
        return manifest | record | {"history": [], "complete": True}, tensors

    def _continue_from(self, record: Mapping[str, Any], tensors: dict[str, Tensor]) -> None:
        runner, plan = self.runner, store.read_plan(record["plan"])
        # Version 1 had one seed, and no further metrics, refit or hooks.
        started = {"seeds": [record["request"].get("seed")], "metrics": [], "refit": False}
        started |= record["request"]
        differing = [key for key, value in self._request().items() if started[key] != value]
        if record["history"] and record.get("hooks", [None, None]) != self._hooks():
            differing.append("optimiser or scheduler")
        # The machine may have changed, so batches that were not asked for follow the first attempt.
        asked = runner.request.compute
        if (asked.batch_size, asked.fanout) != (None, None) and (plan.batch_size, plan.fanouts) != (
            runner.plan.batch_size,
            runner.plan.fanouts,
        ):
            differing.append("batch size or fan-out")
        runner.plan = replace(plan, device=runner.plan.device, backend=runner.plan.backend)
        if not differing:
            older = runner.model.Config.when_not_stored.items()
            lacking = {key: value for key, value in older if key not in record["settings"]}
            runner.request = replace(runner.request, settings=lacking | {**runner.request.settings})
            now = runner.config_for(self.splits[0]).as_dict()
            before = runner.model.Config.stored(record["settings"]).as_dict()
            differing = [f"{key} (it was {before[key]})" for key in now if now[key] != before[key]]
        if differing:
            raise RunError(
                f"The run in {self.folder.path} was started with other choices: "
                f"{', '.join(differing)}. Repeat the first command with --resume, or start again "
                "with --overwrite alone."
            )
        for entry, history in record["finished"]:
            run = RunRecord(**entry)
            weights = under(f"finished/{store.part_name(record['version'], run)}", tensors)
            self.finished.append(
                store.rebuild_run(
                    runner.model,
                    runner.preparer,
                    runner.plan,
                    run,
                    history,
                    weights,
                    runner.request.preset,
                )
            )
        if record["history"]:
            self._interrupted = record["history"], under("trainer", tensors)
        self.is_complete = record.get("complete", False)

    def restore(self, trainer: Trainer) -> None:
        """Bring the first trainer to where the interrupted one was."""
        if self._interrupted is not None:
            (history, tensors), self._interrupted = self._interrupted, None
            epochs = [Epoch(**epoch) for epoch in history]
            trainer.restore(epochs, self.runner.processes.divided(tensors))

    def after_epoch(self, trainer: Trainer) -> None:
        processes, started = self.runner.processes, monotonic()
        if not processes.from_first(lambda: started >= self._due):
            return
        tensors = with_prefix("trainer", processes.collected(trainer.tensors()))
        if processes.rank:
            return
        for run in self.finished:
            tensors |= with_prefix(f"finished/{run.split}-{run.seed}", run.model.state_dict())
        record = {
            "request": self._request(),
            "hooks": self._hooks(),
            "settings": self.runner.config_for(self.splits[0]).as_dict(),
            "plan": describe_plan(self.runner.plan),
            "finished": [
                [run.record.model_dump(mode="json"), [asdict(epoch) for epoch in run.history]]
                for run in self.finished
            ],
            "history": [asdict(epoch) for epoch in trainer.history],
        }
        self.folder.write_checkpoint(record, tensors)
        pause = PAUSE_FOR_EACH_SECOND_WRITING * (monotonic() - started)
        self._due = monotonic() + max(SECONDS_BETWEEN, pause)

    def commit(self) -> None:
        if not self.is_complete:
            self.runner.processes.from_first(lambda: write_runs(self.folder, self.finished))
