"""Categories and missing values in text, however they were spaced, quoted or capitalised."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from oddsmith.core.spelling import clean_text, normalise_text
from oddsmith.errors import InputError, listed, suggest

MISSING_MARKERS = ("", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n")
# These can be real categories, so they mean "missing" only among numbers and dates.
ALL_MISSING_MARKERS = (*MISSING_MARKERS, "-", "--", "–", "—", ".", "none", "nil", "nat", "missing", "unknown")

_WHOLE_NUMBER = re.compile(r"\+?0*(\d+)(?:[.,]0{1,2})?|(-\d+)[.,]0{1,2}")
_DECIMAL_COMMA = re.compile(r"^(-?\d+),(\d\d?)$")
_CODE = re.compile(r"(?!YES|TRUE|FALSE|MALE)[A-Z]{2,5}")  # as for a country or a region
_MAX_CASED_CODE = 2  # in codes this short, such as the genotypes AA, Aa and aa, the case is the information


class CategoryNames(NamedTuple):
    names: set[str]
    has_missing: bool
    notes: tuple[str, ...] = ()


def name_categories(counts: Mapping[str, int], has_nulls: bool) -> CategoryNames:
    """The categories that some cells spell, given the rows that hold each cell."""
    rows: Counter[str] = Counter()
    for text, count in counts.items():
        rows[clean_text(text)] += count
    markers = {text for text in rows if text.casefold() in MISSING_MARKERS}
    names = rows.keys() - markers
    notes = []
    real = markers & {"NA", "Na"}
    if real and (has_nulls or markers - real or (len(names) > 1 and all(map(_CODE.fullmatch, names)))):
        markers -= real
        names |= real
        notes.append(f"{listed(sorted(real))} is taken for a category, not for a missing value")
    if markers - {""}:
        notes.append(f"{listed(sorted(markers - {''}))} is taken to mean missing")
    if any(len(name) > _MAX_CASED_CODE for name in names):
        usual: dict[str, str] = {}
        for name in sorted(sorted(names), key=rows.__getitem__, reverse=True):
            usual.setdefault(name.casefold(), name)
        if rare := min(names.difference(usual.values()), default=None):
            notes.append(f"letter case is ignored, so {rare!r} counts as {usual[rare.casefold()]!r}")
        names = set(usual.values())
    return CategoryNames(names, has_nulls or bool(markers), tuple(notes))


def normalise_value(text: str) -> str:
    """As `normalise_text`, and 7, 007 and 7.0 agree, as do 0.5 and 0,5. Spreadsheets mix them up."""
    text = normalise_text(text)
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1] or whole[2]
    return _DECIMAL_COMMA.sub(r"\1.\2", text)


class TextMatcher:
    """Finds text among known choices: by its exact spelling first, and otherwise by `normalise_value`."""

    def __init__(self, choices: Iterable[str]) -> None:
        self.choices = {choice: position for position, choice in enumerate(choices)}

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        by_key: dict[str, list[str]] = {}
        for choice in self.choices:
            by_key.setdefault(normalise_value(choice), []).append(choice)
        return by_key

    def find_all(self, text: str) -> list[str]:
        for spelling in (text, clean_text(text)):
            if spelling in self.choices:
                return [spelling]
        alike = self._by_key.get(normalise_value(text), [])
        # Of "7" and "07", the first is what "7.0" was before a missing value turned its column into floats.
        twin = text.removesuffix(".0") if text.endswith(".0") else f"{text}.0"
        return [twin] if twin in alike else alike

    def get(self, text: str) -> str | None:
        """The only match, if there is just one."""
        found = self.find_all(text)
        return found[0] if len(found) == 1 else None

    def find(self, text: str, noun: str) -> str:
        """The only match, or else an error that calls the text by `noun`, such as "column"."""
        found = self.find_all(text)
        if len(found) > 1:
            raise InputError(f"{noun} {text!r} could be any of {listed(found)}; spell it exactly")
        if not found:
            raise InputError(f"no {noun} {text!r}; {suggest(text, self.choices)}")
        return found[0]

    def locate(self, text: str | None) -> int:
        """A cell's position among the choices: −1 if it is missing, and `len(choices)` if it is new."""
        if text is None:
            return -1
        if text in self.choices:
            return self.choices[text]
        if normalise_text(text) in MISSING_MARKERS:
            return self.choices.get(clean_text(text), -1)
        match = self.get(text)
        return len(self.choices) if match is None else self.choices[match]
