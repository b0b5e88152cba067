"""Rewrite the table in models.md from the registry: ``python docs/model_table.py``."""

import re
from pathlib import Path

from hogzoo.core import Regression, Settings
from hogzoo.inspecting.catalogue import list_models
from hogzoo.models import MODELS
from hogzoo.models.presets import presets_for

PAGE = Path(__file__).with_name("models.md")


def _shown(value: object) -> str:
    return "auto" if value is None else str(value).lower()


def table() -> str:
    common = Settings().as_dict()
    lines = [
        "| Model | What it is | Tasks | Weights | Types | Mini-batches | New nodes | Defaults "
        "| Shipped settings |",
        "|---" * 9 + "|",
    ]
    for info in list_models():
        model = MODELS[info.name]
        needs = model.needs(model.Config())
        own = {key: value for key, value in info.settings.items() if common.get(key, ...) != value}
        cells = [
            f"`{info.name}`",
            info.description.replace("|", r"\|"),
            "all" if model.suits(Regression(1)) else "classes",
            "yes" if needs.uses_weights else "no",
            "yes" if needs.uses_types else "no",
            "subgraphs" if needs.whole_graph else "blocks" if needs.steps else "rows",
            "no" if needs.transductive else "yes",
            ", ".join(f"`{key}={_shown(value)}`" for key, value in own.items()),
            ", ".join(presets_for(info.name)),
        ]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    page = PAGE.read_text(encoding="utf-8")
    current = re.sub(r"^\| Model \|.*\n(\|.*\n)*", lambda _: table(), page, count=1, flags=re.M)
    PAGE.write_text(current, encoding="utf-8")
