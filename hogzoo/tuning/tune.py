"""Choosing a model's settings on validation scores."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from hogzoo.core import SearchSpace
from hogzoo.data import load
from hogzoo.errors import SettingError
from hogzoo.runs.checks import choose_splits, whole_number
from hogzoo.runs.progress import Progress
from hogzoo.runs.request import Request, default_model
from hogzoo.runs.runner import Runner
from hogzoo.saving.files import Location
from hogzoo.training import Preparer
from hogzoo.tuning.blinding import blind_fingerprint
from hogzoo.tuning.identity import code_of
from hogzoo.tuning.search import Search, Tuning
from hogzoo.tuning.space import free_space, space_text


def tune(
    model: Any = None,
    data: Any = "demo",
    *,
    trials: int = 30,
    out: Location | None = None,
    splits: Sequence[int] | Literal["all"] = (0,),
    seed: int = 0,
    space: SearchSpace | None = None,
    prune: bool = True,
    storage: str | None = None,
    progress: bool = False,
    **settings: Any,
) -> Tuning:
    """Search for the settings with the best mean validation score over ``splits``.

    Args:
        model: As for :func:`hogzoo.train`. The first trial is its defaults; presets are not used.
        trials: The total for the study, with those that are pruned, fail or were run earlier.
        out: A folder for the study and ``settings.json``. The same call again resumes it, and
            several processes can make that call at once.
        space: In place of the model's ``search_space``.
        prune: Stop a trial that falls into the lowest quarter of the finished ones.
        storage: A database URL, in place of the journal in ``out``, for several machines.
        settings: Fixed for every trial, and so left out of the search.
    """
    if model is None:
        model = default_model(data := load(data))
    request = Request.of(model, settings)
    if request.refit:
        raise SettingError("refit changes no score. Pass it to train, with the tuned settings.")
    trials, seed = whole_number("trials", trials, 1), whole_number("The seed", seed, 0)
    if not (free := free_space(request, space)):
        raise SettingError(f"There is nothing to tune: all that {request.label} searches is fixed.")
    data = load(data)
    code = code_of(request, data.metric)
    chosen, preparer, report = choose_splits(data, splits), Preparer(data), Progress(progress)
    plan = Runner(request, preparer).plan
    for note in (
        *data.notes,
        f"Tuning {request.label} on {data.name}: {plan}.",
        f"The space is {space_text(free)}",
    ):
        report.say(note)
    search = Search(request, code, free, blind_fingerprint(data, chosen), chosen, seed, prune)
    folder = None if out is None else Path(out).expanduser()
    return search.run(preparer, trials, folder, storage, progress)
