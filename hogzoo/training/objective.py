"""The loss: the task's, of the outputs and of each head, plus the penalties."""

from torch import Tensor, nn

from hogzoo.core import Model, Task
from hogzoo.sampling import Scored


class Objective(nn.Module):
    """A module, so that ``DistributedDataParallel`` can wrap it."""

    def __init__(self, model: Model, task: Task, class_weight: Tensor | None = None) -> None:
        super().__init__()
        self.model, self.task, self.class_weight = model, task, class_weight

    def forward(self, scored: Scored, targets: Tensor) -> Tensor:
        def pick(rows: Tensor) -> Tensor:
            if scored.rows is not None:
                return rows.index_select(0, scored.rows)
            return rows if len(rows) == len(targets) else rows[: len(targets)]

        def mean_loss(logits: Tensor, mask: Tensor | None) -> Tensor:
            counted = None if mask is None else pick(mask)
            return self.task.loss(pick(logits), targets, counted, self.class_weight)

        output = self.model(scored.batch)
        loss = mean_loss(output.logits, output.mask)
        for head in output.heads.values():
            loss = loss.add(mean_loss(head.logits, head.mask), alpha=head.weight)
        return sum(output.penalties.values(), loss)
