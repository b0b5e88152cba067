"""``hogzoo inspect``."""

from typing import TYPE_CHECKING, Any

import click

from hogzoo.cli.command import Command
from hogzoo.cli.data_options import table_options
from hogzoo.cli.output import json_option, json_text, table_text

if TYPE_CHECKING:
    from hogzoo.inspecting.inspect import Inspection, Spread

_WIDEST_MATRIX = 12
_MOST_ROWS = 50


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
    classes = [_classes_text(found)] if found.class_sizes else []
    heading = "\n".join([found.name, *found.notes])
    return "\n\n".join([heading, table_text(_facts(found)), *classes, found.advice])


def _facts(found: "Inspection") -> list[tuple[str, str]]:
    from hogzoo.kernels.memory import gigabytes

    hop, copies = found.k_hop, found.duplicates
    memory = gigabytes(hop.bytes) if hop.bytes >= 10**6 else "under 1 MB"
    direction = "directed" if found.directed else "both ways"
    sets = ", ".join(f"{size:,} {part}" for part, size in found.split_sizes.items())
    facts = [
        ("nodes", f"{found.nodes:,} ({found.labelled:,} labelled, {found.isolated:,} isolated)"),
        ("edges", f"{found.edges:,} ({direction}, {found.pairs:,} pairs)"),
        ("self-loops", f"{found.self_loops:,}"),
        ("components", f"{found.components:,}"),
        ("degree", _spread(found.degrees)),
        ("edge weights", _spread(found.weights)),
        ("edge types", _counts(found.edge_types)),
        ("node types", _counts(found.node_types)),
        ("features", "none" if found.featureless else f"{found.features:,}"),
        ("task", f"{found.task}, scored by {found.metric}"),
        ("classes", f"{found.classes:,}" if found.class_sizes else ""),
        ("target", _spread(found.targets)),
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
    return [(name, text) for name, text in facts if text]


def _measure(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _spread(of: "Spread | None") -> str:
    if of is None:
        return ""
    values = of.min, of.max, of.median, of.mean
    texts = (f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}" for value in values)
    return "{} to {}, median {}, mean {}".format(*texts)


def _largest(sizes: dict[str, int]) -> list[str]:
    """All in their order or, where they are too many, the largest."""
    if len(sizes) <= _MOST_ROWS:
        return [*sizes]
    return sorted(sizes, key=lambda name: -sizes[name])[:_MOST_ROWS]


def _counts(sizes: dict[str, int]) -> str:
    more = f", and {len(sizes) - _MOST_ROWS:,} more" * (len(sizes) > _MOST_ROWS)
    return ", ".join(f"{name} ({sizes[name]:,})" for name in _largest(sizes)) + more


def _classes_text(found: "Inspection") -> str:
    sizes, names = found.class_sizes, _largest(found.class_sizes)
    if found.compatibility and len(sizes) <= _WIDEST_MATRIX:
        title = "Classes, and the share of their neighbours in each class:\n"
        columns = [name[:12] for name in names]
        cells = [[f"{share:.0%}" for share in shares] for shares in found.compatibility]
    else:
        title = f"The {len(names)} largest classes:\n" * (len(names) < len(sizes))
        columns, tops = ["commonest neighbours"], map(found.commonest_neighbours.__getitem__, names)
        cells = [[", ".join(f"{name} ({top[name]:.0%})" for name in top)] for top in tops]
    rows = [
        [name, f"{sizes[name]:,}", f"{sizes[name] / max(found.labelled, 1):.1%}", *rest]
        for name, rest in zip(names, cells, strict=True)
    ]
    return title + table_text(rows, ("class", "nodes", "share", *columns))
