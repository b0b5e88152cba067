"""Whether a search may go on with the study that a folder holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hogzoo.core import MODELS
from hogzoo.errors import RunError
from hogzoo.runs.request import Request
from hogzoo.tuning.identity import UNKNOWN_CODE
from hogzoo.tuning.space import free_space, space_from

Identity = Mapping[str, Any]
_VERSION = ("hogzoo", "libraries")


def is_other_version(before: Identity, now: Identity) -> bool:
    return any(before.get(key) != now[key] for key in _VERSION)


def differences(before: Identity, now: Identity, request: Request) -> list[str]:
    """In what the user chose. Another version may have other defaults, spaces and plans."""
    differing = {key for key, value in now.items() if before.get(key) != value}
    if is_other_version(before, now) and "model" not in differing:
        differing -= {*_VERSION, "batch mode"}
        expected = request.model.Config().as_dict() | before["settings"]
        if expected.keys() == now["settings"].keys() and all(
            expected[name] == value for name, value in request.settings.items()
        ):
            differing.discard("settings")
        is_default = space_from(now["space"]) == free_space(request, None)
        if is_default and not before["space"].keys() & request.settings.keys():
            differing.discard("space")
        has_own_code = request.hooks.optimiser or request.hooks.scheduler
        if before["code"] is None and request.model.name in MODELS and not has_own_code:
            differing.discard("code")
    return [key for key in now if key in differing]


def refusal(folder: Path, differing: list[str], before: Identity, now: Identity) -> RunError:
    if "code" in differing and "model" not in differing:
        is_unknown = now["code"].startswith(UNKNOWN_CODE) or is_other_version(before, now)
        cause = (
            "code that hogzoo cannot tell to be unchanged" if is_unknown else "other code of yours"
        )
    elif differing == ["data"] and is_other_version(before, now):
        cause = "other data, or data that another version of hogzoo read differently"
    else:
        return RunError(
            f"The study in {folder} was started with other choices: {', '.join(differing)}. "
            "Repeat those in study.json, or name another folder."
        )
    return RunError(
        f"The trials in {folder} were run with {cause}, so their scores cannot be ranked with new "
        "ones. They are left as they are: hogzoo.load_tuning reads them, and --settings takes any "
        "settings.json there. To search again, name another folder."
    )
