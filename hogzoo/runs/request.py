"""What is asked for: a model, its settings, and where and in what batches it is trained."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any

from hogzoo.core import Model, Settings
from hogzoo.core.metrics import as_metric
from hogzoo.data import Dataset
from hogzoo.data.catalogue import is_named
from hogzoo.data.partitioned import DividedDataset
from hogzoo.errors import SettingError
from hogzoo.models import find_model
from hogzoo.models.presets import Preset, preset_for
from hogzoo.training.compute import COMPUTE_OPTIONS, Compute
from hogzoo.training.hooks import HOOKS, Hooks

OPTIONS = (*COMPUTE_OPTIONS, *HOOKS, "metrics", "refit")
"""The keywords of a request that are not settings."""


def default_model(data: Dataset) -> str:
    return "hog-gcn" if is_named(data.name) or isinstance(data, DividedDataset) else "hog-plus"


@dataclass(frozen=True)
class Request:
    """A setting is the given one, or else the preset's, or else the model's default."""

    model: type[Model]
    label: str
    compute: Compute = field(default_factory=Compute)
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Those that were given, checked, and as JSON values rather than their text."""
    preset: Preset | None = None
    hooks: Hooks = field(default_factory=Hooks)
    metrics: tuple[str, ...] = ()
    """Reported beside the data's metric, which chooses the epoch."""
    refit: bool = False

    @classmethod
    def of(cls, model: Any, keywords: Mapping[str, Any], label: str | None = None) -> "Request":
        """From what a user names, and a call's keywords: ``OPTIONS`` and settings."""
        found, settings = find_model(model), dict(keywords)

        def taken(names: tuple[str, ...]) -> dict[str, Any]:
            return {name: settings.pop(name) for name in names if name in settings}

        compute, hooks = Compute(**taken(COMPUTE_OPTIONS)), Hooks(**taken(HOOKS))
        listed = settings.pop("metrics", None) or ()
        metrics = tuple(map(as_metric, listed if isinstance(listed, list | tuple) else [listed]))
        if len(set(metrics)) < len(metrics):
            raise SettingError(f"Each metric needs a name of its own, not {', '.join(metrics)}.")
        named = found.name if label is None else label
        request = cls(found, named, compute, hooks=hooks, metrics=metrics, **taken(("refit",)))
        return request.with_settings(settings)

    def with_settings(self, *layers: Mapping[str, Any]) -> "Request":
        """Later ones win."""
        given = {
            name.removesuffix("_"): value
            for layer in (self.settings, *layers)
            for name, value in layer.items()
        }
        parsed = replace(self, settings=given).config.as_dict()
        return replace(self, settings={name: parsed[name] for name in given})

    def starting_from(self, tuned: Mapping[str, Any]) -> "Request":
        """With a settings file's values, in place of a preset, under those already given."""
        return replace(self, settings={}, preset=None).with_settings(tuned, self.settings)

    def with_preset(self, data: Dataset) -> "Request":
        """With the settings shipped for this model on this data set and these splits, if any."""
        test_sets = (split.test for split in data.splits)
        return replace(self, preset=preset_for(self.model.name, data.name, test_sets))

    def out_of_memory(self) -> "Request":
        """With the defaults for a graph that is not in one machine's memory."""
        return replace(self, settings={**self.model.Config.from_disk, **self.settings})

    @property
    def config(self) -> Settings:
        """With None for each setting that depends on the data."""
        shipped = self.preset.settings if self.preset else {}
        return self.model.Config.parse({**shipped, **self.settings})

    def config_for(self, data: Dataset, split: int, batch_size: int) -> Settings:
        """With every setting filled in."""
        training_nodes = len(data.split(split).train)
        config = self.config.fitted_to(data.num_features, data.num_classes, training_nodes)
        steps = ceil(training_nodes / (batch_size or training_nodes))
        chosen: dict[str, Any] = {"lr_decay": steps > 1} if config.lr_decay is None else {}
        shorter = config.shortened(steps)
        chosen |= {name: value for name, value in shorter.items() if name not in self.settings}
        return config.model_copy(update=chosen)
