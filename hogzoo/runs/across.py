"""A run on a graph that is divided among machines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from torch import Tensor

from hogzoo.data.partitioned import DividedDataset
from hogzoo.distributed.prepare import DividedPreparer
from hogzoo.distributed.prepared import require_divisible
from hogzoo.distributed.processes import Owners
from hogzoo.errors import SettingError
from hogzoo.runs.checks import whole_number
from hogzoo.runs.progress import Progress
from hogzoo.runs.record import RunRecord
from hogzoo.runs.request import Request
from hogzoo.runs.run import Run
from hogzoo.runs.runner import Runner
from hogzoo.training import Trainer
from hogzoo.training.plan import DEFAULT_BATCH_SIZE, FULL_BATCH


@contextmanager
def across_machines(
    request: Request, data: DividedDataset, splits: Sequence[int]
) -> Iterator[Runner]:
    """Whatever the folder cannot serve is refused before a server starts."""
    if data.splits is not data.partition.splits:
        raise SettingError("A partition has its own splits. Choose them with hogzoo partition.")
    if request.compute.batch_size == FULL_BATCH:
        raise SettingError("No machine holds the whole graph, so training cannot be full-batch.")
    config = request.config_for(data, splits[0], 0)
    require_divisible(request.model, config, data)
    if off := ", ".join(f"{name}={value}" for name, value in config.from_disk.items()):
        note = f"On a partition, {request.model.name} leaves out what needs the whole graph: {off}."
        data = replace(data, notes=(*data.notes, note))
    needs, size = request.model.needs(config), request.compute.batch_size or DEFAULT_BATCH_SIZE
    preparer = DividedPreparer(data, request.model, config, whole_number("The batch size", size, 1))
    if needs.label_inputs and request.refit:
        raise SettingError(f"On a partition, {request.model.name} cannot be refitted.")
    for train in (data.split(split).train for split in splits):
        task = preparer.task(train)
        for make in needs.label_inputs.values():
            preparer.key(make, task.scaled(task.only(data.labels, train)))
    runner = _DividedRunner(request, preparer)
    with preparer.cluster.running():
        yield runner


class _DividedRunner(Runner):
    preparer: DividedPreparer
    processes: Owners

    def __init__(self, request: Request, preparer: DividedPreparer) -> None:
        size = preparer.batch_size
        super().__init__(
            replace(request, compute=replace(request.compute, batch_size=size)), preparer
        )
        self.request, self.processes = request, Owners(self.processes.rank, self.processes.size)
        self.plan = replace(self.plan, reason=f"{preparer.cluster.folder.parts} machines")

    def _trainer(self, *arguments: Any, **options: Any) -> Trainer:
        self.preparer.for_own_share = True
        trainer = super()._trainer(*arguments, **options)
        self.preparer.for_own_share = False
        if self.request.hooks.optimiser and trainer.model.edge_parameters():
            raise SettingError(f"On a partition, {self.model.name} takes no optimiser of your own.")
        self.processes.adopt(trainer.model, trainer.problem.relations)
        return trainer

    def finish(
        self,
        trainer: Trainer,
        split: int,
        progress: Progress,
        after_epoch: Callable[[Trainer], object] = lambda trainer: None,
    ) -> Run:
        self.processes.publish()  # a checkpoint may have been restored
        run = super().finish(trainer, split, progress, after_epoch)
        whole = self.processes.collected(dict(run.model.named_parameters()))
        for name, parameter in run.model.named_parameters():
            parameter.data = whole[name].detach().to(parameter.device)
        return run

    def _record(
        self, trainer: Trainer, logits_of: Callable[[Tensor], Tensor], split: int
    ) -> RunRecord:
        self.processes.publish()  # the best epoch's weights are back
        return super()._record(trainer, logits_of, split)
