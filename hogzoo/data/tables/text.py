"""Free text and lists of tags as features."""

from collections import Counter
from functools import cache, partial
from typing import Any

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from hogzoo.data.encoding import Embedded, Terms
from hogzoo.data.storage import is_offline
from hogzoo.data.tables.lists import SEPARATORS, is_bracketed, items
from hogzoo.data.tables.table import Column, coded
from hogzoo.errors import DataError, SettingError

MOST_TERMS = 5000
LEAST_WORDS = 3
"""In an average cell of free text. Fewer make a name."""
_SAMPLE = 2000


def tag_separator(column: Column, values: list[str]) -> str | None:
    """What separates the tags in these distinct cells, if they are lists of tags."""
    if is_bracketed(column):
        return ","
    sample = sorted(values)[:: len(values) // _SAMPLE + 1]
    for separator in SEPARATORS:
        if 10 * sum(separator in cell for cell in sample) < len(sample):
            continue
        lists = [items(cell, separator) for cell in sample]
        tags = [tag for found in lists for tag in found]
        are_short = sum(len(tag.split()) for tag in tags) <= LEAST_WORDS * len(tags)
        # "Smith, Ann" and "Salem, Oregon" always have two parts.
        are_lists = separator == "|" or {*map(len, lists)} != {2}
        if are_short and are_lists and len({*tags}) < 0.9 * len(tags):
            return separator
    return None


def is_free_text(column: Column) -> bool:
    return bool(pc.mean(pc.count_substring_regex(column, r"\S+")).as_py() >= LEAST_WORDS)


def fit_terms(name: str, column: Column, separator: str | None) -> Terms | None:
    """The commonest tags or words of those that are in two cells or more, but not all."""
    values, codes = coded(column)
    repeats = np.bincount(codes[codes >= 0]).tolist()
    cells: Counter[str] = Counter()
    for terms, count in zip(map(_splitter(separator), values), repeats, strict=True):
        cells.update(dict.fromkeys(terms, count))
    if separator is None:
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        cells -= Counter({word: cells[word] for word in ENGLISH_STOP_WORDS})
    ranked = sorted((-count, term) for term, count in cells.items() if 1 < count < len(codes))
    if not (kept := sorted(term for _, term in ranked[:MOST_TERMS])):
        return None
    weights = np.log((1 + sum(repeats)) / (1 + np.array([cells[term] for term in kept]))) + 1
    found = {"name": name, "separator": separator, "terms": kept}
    return Terms.model_validate(found | {"weights": weights.round(6).tolist()})


def term_rows(column: Column, feature: Terms) -> sp.csc_array:
    from sklearn.feature_extraction.text import CountVectorizer
    from sklearn.preprocessing import normalize

    values, codes = coded(column)
    counter = CountVectorizer(analyzer=_splitter(feature.separator), vocabulary=feature.terms)
    rows = counter.transform([*values, ""]).astype(np.float64)
    rows.data = (1 + np.log(rows.data)) * np.array(feature.weights)[rows.indices]
    return sp.csc_array(normalize(rows)[codes], dtype=np.float32)


def _splitter(separator: str | None) -> Any:
    if separator is not None:
        return partial(items, separator=separator)
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(lowercase=True, token_pattern=r"(?u)\b\w\w+\b").build_analyzer()


def fit_embedded(name: str, model: str) -> Embedded:
    return Embedded(name=name, model=model, width=_embedded(model, [""]).shape[1])


def embedded_rows(column: Column, feature: Embedded) -> np.ndarray:
    values, codes = coded(column)
    rows = _embedded(feature.model, [*values, ""])
    if rows.shape[1] != feature.width:
        raise DataError(
            f"The text model {feature.model!r} gives {rows.shape[1]} numbers for each text, "
            f"and gave {feature.width} in training."
        )
    rows[-1] = 0
    return rows[codes]


def _embedded(model: str, texts: list[str]) -> np.ndarray:
    rows = _text_model(model).encode(texts, normalize_embeddings=True, show_progress_bar=False)
    return np.asarray(rows, np.float32)


@cache
def _text_model(name: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise SettingError("A text model needs an extra: pip install 'hogzoo[text]'") from error
    try:
        # A saved run names its model, so loading one must never run the model's own code.
        return SentenceTransformer(
            name,
            trust_remote_code=False,
            local_files_only=is_offline(),
            model_kwargs={"use_safetensors": True},
        )
    except (OSError, ValueError) as error:
        raise SettingError(f"The text model {name!r} cannot be loaded: {error}") from error
