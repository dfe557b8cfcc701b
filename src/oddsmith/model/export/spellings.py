"""The rules of `TextMatcher.locate` as three tables, for formats that cannot call it."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from oddsmith.core.spelling import clean_text, normalise_text
from oddsmith.data.schema import TEXT, Column
from oddsmith.data.text.categories import MISSING_MARKERS, TextMatcher, normalise_value


@dataclass(frozen=True)
class Spellings:
    """Each table gives a category's place, or −1 for a missing value. A cell is looked up in them in turn."""

    exact: dict[str, int]  # by the cell as it is
    cleaned: dict[str, int]  # by `clean_text`, for the names whose letter case or leading zeros matter
    normalised: dict[str, int]  # by `normalise_value`, or in a column of free text by `normalise_text`

    @classmethod
    def from_column(cls, column: Column) -> Self:
        exact = {name: place for place, name in enumerate(column.levels or column.categories)}
        normalised = dict.fromkeys(MISSING_MARKERS, -1)
        if column.kind == TEXT:
            return cls(exact, {}, normalised | {normalise_text(name): k for name, k in exact.items()})
        cleaned = {}
        n_alike = Counter(map(normalise_value, exact))
        for name, place in exact.items():
            key = normalise_value(name)
            is_ambiguous = n_alike[key] > 1 or key in MISSING_MARKERS
            if is_ambiguous or clean_text(name) != name:
                cleaned[name] = place
            if not is_ambiguous:
                normalised[key] = place
        matcher = TextMatcher(exact)
        for name, place in cleaned.items():  # of "7" and "07", the float 7.0 is the first
            twin = name.removesuffix(".0") if name.endswith(".0") else f"{name}.0"
            if matcher.get(twin) == name:
                exact[twin] = place
        return cls(exact, cleaned, normalised)
