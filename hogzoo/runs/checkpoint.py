"""Training into a run folder, so that it can go on after an interruption."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from time import monotonic
from typing import Any

from torch import Tensor

from hogzoo.errors import RunError
from hogzoo.runs import store
from hogzoo.runs.run import Result, Run
from hogzoo.runs.runner import Runner
from hogzoo.saving.folder import RunFolder
from hogzoo.saving.graphs import fingerprint
from hogzoo.saving.tensors import under, with_prefix
from hogzoo.training import Epoch, Trainer

SECONDS_BETWEEN = 5.0
# A slow write waits longer, so that checkpoints take about a twentieth of the time at most.
PAUSE_FOR_EACH_SECOND_WRITING = 20


class Checkpoints:
    """Only the first process touches the folder; the others are sent what it reads."""

    def __init__(self, folder: RunFolder, runner: Runner, splits: Sequence[int], seed: int) -> None:
        self.folder, self.runner, self.splits, self.seed = folder, runner, list(splits), seed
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
                    return self._finished_as_checkpoint()
                return None

            if (found := self.runner.processes.from_first(claim)) is not None:
                self._continue_from(*found)
            yield

    def _request(self) -> dict[str, Any]:
        return {
            "model": self.runner.model.name,
            "data": self._fingerprint,
            "metric": self.runner.data.metric,
            "splits": self.splits,
            "seed": self.seed,
        }

    def _finished_as_checkpoint(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        manifest, finished, tensors = self.folder.manifest(), [], dict[str, Tensor]()
        for run in manifest["runs"]:
            split = run["split"]
            finished.append([run, self.folder.read(manifest, f"history-{split}.json")])
            weights = self.folder.read(manifest, f"weights-{split}.safetensors")
            tensors |= with_prefix(f"finished/{split}", weights)
        request = {
            "model": manifest["model"],
            "data": manifest["data"]["fingerprint"],
            "metric": manifest["data"]["metric"],
            "splits": [run["split"] for run in manifest["runs"]],
            "seed": manifest["runs"][0]["seed"],
        }
        settings = manifest["runs"][0]["settings"]
        record = {"request": request, "settings": settings, "plan": manifest["plan"]}
        return record | {"finished": finished, "history": [], "complete": True}, tensors

    def _continue_from(self, record: Mapping[str, Any], tensors: dict[str, Tensor]) -> None:
        runner, plan = self.runner, store.read_plan(record["plan"])
        differing = [
            key for key, value in self._request().items() if record["request"][key] != value
        ]
        # Free memory may have changed, so batches that were not asked for follow the first attempt.
        asked = runner.request.compute
        if (asked.batch_size, asked.fanout) != (None, None) and (plan.batch_size, plan.fanouts) != (
            runner.plan.batch_size,
            runner.plan.fanouts,
        ):
            differing.append("batch size or fan-out")
        runner.plan = replace(plan, device=runner.plan.device, backend=runner.plan.backend)
        if not differing:
            now = runner.config_for(self.splits[0]).as_dict()
            before = runner.model.Config.parse(record["settings"]).as_dict()
            differing = [f"{key} (it was {before[key]})" for key in now if now[key] != before[key]]
        if differing:
            raise RunError(
                f"The run in {self.folder.path} was started with other choices: "
                f"{', '.join(differing)}. Repeat the first command with --resume, or start again "
                "with --overwrite alone."
            )
        for run, history in record["finished"]:
            weights = under(f"finished/{run['split']}", tensors)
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
            trainer.restore([Epoch(**epoch) for epoch in history], tensors)

    def after_epoch(self, trainer: Trainer) -> None:
        if self.runner.processes.rank or (started := monotonic()) < self._due:
            return
        tensors = with_prefix("trainer", trainer.tensors())
        for run in self.finished:
            tensors |= with_prefix(f"finished/{run.split}", run.model.state_dict())
        record = {
            "request": self._request(),
            "settings": self.runner.config_for(self.splits[0]).as_dict(),
            "plan": store.describe_plan(self.runner.plan),
            "finished": [
                [store.describe_run(run), [asdict(epoch) for epoch in run.history]]
                for run in self.finished
            ],
            "history": [asdict(epoch) for epoch in trainer.history],
        }
        self.folder.write_checkpoint(record, tensors)
        pause = PAUSE_FOR_EACH_SECOND_WRITING * (monotonic() - started)
        self._due = monotonic() + max(SECONDS_BETWEEN, pause)

    def commit(self, result: Result) -> None:
        if not self.is_complete:
            self.runner.processes.from_first(lambda: store.write_result(self.folder, result))
