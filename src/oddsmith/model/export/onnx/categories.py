"""A column of categories, matched as `TextMatcher.locate` matches them.

A cell is first looked up as it is. ONNX's standard operators cannot edit text, so any other cell is tested
against regular expressions for each category's spellings. Runtimes use RE2 or Python's `re` for those.
"""

import math
import re
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cache, reduce
from operator import or_

import numpy as np

from oddsmith.core.onnx.graph import INT64, ML_DOMAIN, Graph, Value
from oddsmith.core.spelling import clean_text
from oddsmith.data.schema import TEXT, Column
from oddsmith.data.text.categories import normalise_value
from oddsmith.model.export.onnx.interface import list_missing_texts, list_names
from oddsmith.model.export.spellings import Spellings

_SPACE = (
    "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]"  # what `str.split` splits at
)
_QUOTE = np.array(['"'], object)
_MAX_PATTERN_LENGTH = 50_000  # RE2 refuses a pattern that compiles to more than 8 MB


def add_places(graph: Graph, column: Column) -> Value:
    """Find each cell's place in `list_names`: −1 if it is missing, and the number of names if it is new."""
    spellings = Spellings.from_column(column)
    exact = spellings.exact | dict.fromkeys(list_missing_texts(column), -1)
    new = len(list_names(column))
    texts = Value(graph, column.name)
    places = graph.LabelEncoder(
        texts,
        domain=ML_DOMAIN,
        keys_strings=list(exact),
        values_int64s=list(exact.values()),
        default_int64=new,
    )
    other_rows = graph.Compress(graph.Range(0, graph.count_rows(texts), 1), graph.Equal(places, new))

    def match_others() -> Value:
        others = _put_in_quotes(graph, graph.Gather(texts, other_rows))
        match_keys = _match_texts if column.kind == TEXT else _match_values
        found = _look_up(graph, others, spellings.normalised, match_keys, new)
        # No cell can be cleaned to a name that has extra spaces.
        if cleaned := {name: k for name, k in spellings.cleaned.items() if clean_text(f'"{name}"') == name}:
            found_cleaned = _look_up(graph, others, cleaned, _match_cleaned, new)
            found = graph.Where(graph.Equal(found_cleaned, new), found, found_cleaned)
        return graph.ScatterElements(places, other_rows, found)

    return graph.choose(graph.count_rows(other_rows) >= 1, match_others, places)


def _put_in_quotes(graph: Graph, texts: Value) -> Value:
    """Quote the texts that are not, so that the patterns need only one form."""
    is_quoted = graph.RegexFullMatch(texts, pattern=f"""(?s){_SPACE}*(?:".*"|'.*'){_SPACE}*""")
    return graph.Where(is_quoted, texts, graph.StringConcat(graph.StringConcat(_QUOTE, texts), _QUOTE))


def _look_up(
    graph: Graph, texts: Value, places: Mapping[str, int], match: Callable[[Sequence[str]], str], new: int
) -> Value:
    """Find the place of the key that each text matches.

    A pattern says only yes or no. So the keys are laid out in a square, with a pattern for each row and each
    column of it.
    """
    keys = list(places)
    width = math.isqrt(len(keys) - 1) + 1
    table = np.full((width + 1) * width, new, np.int64)
    table[: len(keys)] = list(places.values())

    def is_among(chosen: list[str]) -> Value:
        n_parts = min(len(match(chosen)) // _MAX_PATTERN_LENGTH + 1, len(chosen))
        parts = (match(chosen[k::n_parts]) for k in range(n_parts))
        patterns = (f"""{_SPACE}*["']{_SPACE}*(?:{part}){_SPACE}*["']{_SPACE}*""" for part in parts)
        return reduce(or_, (graph.RegexFullMatch(texts, pattern=pattern) for pattern in patterns))

    def find_first(groups: list[list[str]]) -> Value:
        """The group that each text is in, or the number of groups."""
        always = graph.Expand(True, graph.Shape(texts))
        by_group = graph.Reshape(graph.Concat(*map(is_among, groups), always, axis=0), [len(groups) + 1, -1])
        return graph.ArgMax(graph.Cast(by_group, to=INT64), axis=0, keepdims=0)

    row = find_first([keys[start : start + width] for start in range(0, len(keys), width)])
    column = find_first([keys[start::width] for start in range(width - 1)])  # otherwise it is the last
    return graph.Gather(table, row * width + column)


def _match_cleaned(names: Sequence[str]) -> str:
    """A pattern for the texts of which `clean_text` makes one of these names."""
    return "|".join("".join(map(_match_character, name)) for name in names)


def _match_texts(keys: Sequence[str]) -> str:
    """A pattern for the texts of which `normalise_text` makes one of these keys."""
    ligatures, find_pieces = _list_ligatures()

    def match_piece(piece: str) -> str:
        letters = "".join(map(_match_character, piece))
        return f"(?:{letters}|[{ligatures[piece]}])" if piece in ligatures else letters

    return f"(?i:{'|'.join(''.join(map(match_piece, find_pieces(key))) for key in keys)})"


def _match_values(keys: Sequence[str]) -> str:
    """A pattern for the texts of which `normalise_value` makes one of these keys."""
    positive = [key for key in keys if key.isdecimal()]
    negative = [key for key in keys if key.startswith("-") and key[1:].isdecimal()]
    others = sorted(set(keys).difference(positive, negative))
    with_comma = [text for key in others if normalise_value(text := key.replace(".", ",")) == key != text]
    patterns = [_match_texts(others + with_comma)] if others else []
    for prefix, numbers in (r"\+?0*", positive), ("", negative):
        if numbers:
            patterns.append(f"{prefix}(?:{'|'.join(numbers)})(?:[.,]00?)?")
    return "|".join(patterns)


@cache
def _match_character(character: str) -> str:
    if character == " ":
        return f"{_SPACE}+"
    decomposed = unicodedata.normalize("NFD", character)
    return _escape(character) if decomposed == character else f"(?:{character}|{_escape(decomposed)})"


def _escape(text: str) -> str:
    return "".join(each if each.isalnum() or not each.isascii() else rf"\x{ord(each):02x}" for each in text)


@cache
def _list_ligatures() -> tuple[dict[str, str], Callable[[str], list[str]]]:
    """The characters that fold to several, as ß does to ss, and a function that cuts a key into those runs.

    RE2 ignores case only one character for one.
    """
    ligatures: dict[str, str] = {}
    for character in map(chr, range(sys.maxunicode + 1)):
        if len(folded := character.casefold()) > 1:
            ligatures[folded] = ligatures.get(folded, "") + character
    longest_first = sorted(ligatures, key=len, reverse=True)
    return ligatures, re.compile("|".join([*longest_first, "."]), re.DOTALL).findall
