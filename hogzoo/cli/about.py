"""``hogzoo list`` and ``hogzoo doctor``."""

from dataclasses import asdict

import click

from hogzoo.cli.command import Command
from hogzoo.cli.output import json_option, json_text, table_text


@click.command("list", cls=Command)
@json_option
def list_(as_json: bool) -> str:
    """List the models and the named data sets."""
    from hogzoo.data import list_datasets
    from hogzoo.inspecting.catalogue import list_models

    models, datasets = list_models(), list_datasets()
    if as_json:
        return json_text({"models": [*map(asdict, models)], "datasets": [*map(asdict, datasets)]})
    first = table_text([(each.name, each.description) for each in models], ("model", "description"))
    rows = [(data.name, data.metric, data.description) for data in datasets]
    return f"{first}\n\n{table_text(rows, ('data set', 'metric', 'description'))}"


@click.command()
def doctor() -> None:
    """Check the installation. Exits with 1 if something is broken."""
    from hogzoo.inspecting.doctor import doctor

    checks = doctor()
    rows = [("ok" if check.ok else "FAILED", check.name, check.detail) for check in checks]
    click.echo(table_text(rows))
    if not all(check.ok for check in checks):
        raise SystemExit(1)
