"""``hogzoo inspect``."""

from typing import TYPE_CHECKING, Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import table_options
from hogzoo.cli.output import json_option, json_text, table_text

if TYPE_CHECKING:
    from hogzoo.inspecting.inspect import Inspection

_WIDEST_MATRIX = 12


@click.command(cls=Command, context_settings={"show_default": True})
@click.argument("data", required=False)
@click.option("--data", "named", metavar="DATA", help="The same as the argument.")
@table_options
@click.option("--hops", default=2, type=click.IntRange(1), help="The k of the k-hop graph.")
@json_option
def inspect(
    data: str | None, named: str | None, tables: dict[str, Any], hops: int, as_json: bool
) -> str:
    """Describe a graph, and suggest models for it.

    DATA is a name from `hogzoo list`, a file or a folder. Or pass --nodes and --edges.
    """
    from hogzoo.inspecting.inspect import inspect

    if data is not None and named is not None:
        raise click.UsageError("Give DATA once.")
    found = inspect(named if data is None else data, k=hops, **tables)
    if as_json:
        return json_text(found.as_dict())
    classes = [_classes_text(found)] if found.classes else []
    heading = "\n".join([found.name, *found.notes])
    return "\n\n".join([heading, table_text(_facts(found)), *classes, found.advice])


def _facts(found: "Inspection") -> list[tuple[str, str]]:
    from hogzoo.kernels.memory import gigabytes

    degrees, hop, copies = found.degrees, found.k_hop, found.duplicates
    memory = gigabytes(hop.bytes) if hop.bytes >= 10**6 else "under 1 MB"
    direction = "directed" if found.directed else "both ways"
    sets = ", ".join(f"{size:,} {part}" for part, size in found.split_sizes.items())
    return [
        ("nodes", f"{found.nodes:,} ({found.labelled:,} labelled, {found.isolated:,} isolated)"),
        ("edges", f"{found.edges:,} ({direction}, {found.pairs:,} pairs)"),
        ("self-loops", f"{found.self_loops:,}"),
        ("components", f"{found.components:,}"),
        (
            "degree",
            f"{degrees.min:,} to {degrees.max:,}, "
            f"median {degrees.median:g}, mean {degrees.mean:.1f}",
        ),
        ("features", "none" if found.featureless else f"{found.features:,}"),
        ("classes", f"{found.classes:,}, scored by {found.metric}"),
        ("splits", f"{found.splits} (split 0: {sets})" if sets else "none"),
        ("edge homophily", _measure(found.edge_homophily)),
        ("adjusted homophily", _measure(found.adjusted_homophily)),
        ("label informativeness", _measure(found.label_informativeness)),
        (
            "duplicate nodes",
            f"{copies.nodes:,} ({copies.leaked:,} val or test nodes of split 0 have one in train)",
        ),
        (
            f"{hop.k}-hop pairs",
            f"{'' if hop.exact else 'about '}{hop.pairs:,} ({memory} to build)",
        ),
    ]


def _measure(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def _classes_text(found: "Inspection") -> str:
    names, is_whole = [*found.class_sizes], found.classes <= _WIDEST_MATRIX
    rows = []
    for (name, size), shares in zip(found.class_sizes.items(), found.compatibility, strict=True):
        top = sorted(zip(shares, names, strict=True), reverse=True)[:3]
        commonest = ", ".join(f"{other} ({share:.0%})" for share, other in top if share)
        cells = [f"{share:.0%}" for share in shares] if is_whole else [commonest]
        rows.append([name, f"{size:,}", f"{size / found.labelled:.1%}", *cells])
    title = "Classes, and the share of their neighbours in each class:\n" if is_whole else ""
    columns = [name[:12] for name in names] if is_whole else ["commonest neighbours"]
    return title + table_text(rows, ("class", "nodes", "share", *columns))
