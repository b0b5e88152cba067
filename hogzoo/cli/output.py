"""Results as text."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def json_text(record: dict[str, Any]) -> str:
    return json.dumps(record, indent=2, allow_nan=False)


def table_text(rows: Iterable[Sequence[object]], headers: Sequence[str] = ()) -> str:
    from tabulate import tabulate

    return tabulate(rows, headers, "simple" if headers else "plain", disable_numparse=True)
