"""A column of categories, matched as `TextMatcher.locate` matches them.

A cell is first looked up as it is. Only if that fails is it cleaned, and then put in lower case.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from oddsmith.data.schema import Column
from oddsmith.data.text.categories import normalise_value
from oddsmith.errors import warn
from oddsmith.model.export.spellings import Spellings
from oddsmith.model.export.sql.query import Query
from oddsmith.model.export.sql.syntax import (
    DIGITS,
    as_text,
    choose,
    is_among,
    match_texts,
    quote_text,
    replace_all,
)

_OTHER_SPACES = "".join(filter(str.isspace, map(chr, range(0x3001)))).replace(" ", "")
_RUNS_OF_SPACES = (13, 5, 3, 3, 2)  # replacing these in turn shortens any run of up to 200 to one
_MAX_NESTED_CALLS = 14  # SQLite's parser takes about 25
_WHOLE = re.compile("-?[0-9]+")
_DECIMAL = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")
_DATE = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}(T[0-9:.]+)?")


class CategoryReader:
    def __init__(self, query: Query) -> None:
        self._query = query
        # These are written once, since the databases share no way to spell a character by its number.
        self._spaces = query.define("other spaces", quote_text(_OTHER_SPACES))

    def read(self, column: Column, source: str, results: Sequence[int]) -> str:
        """Give an expression for a cell's result. `results` are for each category, unseen and missing."""
        query = self._query
        spellings = _Spellings(column, results)
        label = f"text {column.name}"
        branches: list[tuple[str, object]]
        branches = [(f"{source} IS NULL", results[-1]), *match_texts(as_text(source), spellings.exact)]
        found = query.define(f"found {column.name}", choose(branches))
        text = query.define(label, as_text(source))
        text = self._clean(label, query.define(label, choose([(f"{found} IS NULL", text)])))
        if spellings.cased:
            found = query.define(f"found {column.name}", choose(match_texts(text, spellings.cased), found))
        key = query.define(label, f"LOWER({self._replace(label, text, spellings.list_foldings())})")
        branches = [(f"{found} IS NOT NULL", found), *match_texts(key, spellings.folded)]
        if spellings.whole:
            branches += match_texts(query.define(label, _strip_zeros(key)), spellings.whole)
        return choose(branches, results[-2])

    def _clean(self, label: str, text: str) -> str:
        """As `clean_text`, but for the composing of accents."""
        spaces = [(f"SUBSTR({self._spaces}, {k + 1}, 1)", "' '") for k in range(len(_OTHER_SPACES))]
        runs = [(quote_text(" " * length), "' '") for length in _RUNS_OF_SPACES]
        text = self._query.define(label, f"TRIM({self._replace(label, text, spaces + runs)})")
        is_quoted = f"""{text} LIKE '"%"' OR {text} LIKE '''%'''"""
        return self._query.define(
            label, choose([(is_quoted, f"TRIM(SUBSTR({text}, 2, LENGTH({text}) - 2))")], text)
        )

    def _replace(self, label: str, text: str, replacements: list[tuple[str, str]]) -> str:
        for start in range(0, len(replacements), _MAX_NESTED_CALLS):
            text = self._query.define(label, text) if start else text
            replaced = replace_all(text, replacements[start : start + _MAX_NESTED_CALLS])
            text = choose([(f"{text} IS NOT NULL", replaced)])  # which saves the calls in most rows
        return text


class _Spellings:
    """The results of the texts that stand for a column's categories, at each stage of the matching."""

    def __init__(self, column: Column, results: Sequence[int]) -> None:
        self._column = column
        self._names = column.levels or column.categories
        spellings = Spellings.from_column(column)
        self._exact = {text: results[place] for text, place in spellings.exact.items()}
        self.cased = {text: results[place] for text, place in spellings.cleaned.items()}
        self.folded: dict[str, int] = {}  # cleaned text in lower case
        self.whole: dict[str, int] = {}  # whole numbers, as `_strip_zeros` leaves them
        for key, place in spellings.normalised.items():
            if _WHOLE.fullmatch(key):
                self.whole[key.lstrip("0")] = results[place]
            else:
                with_comma = key.replace(".", ",")
                for text in key, unicodedata.normalize("NFD", key), with_comma:
                    self.folded |= {text: results[place]} if normalise_value(text) == key else {}

    @cached_property
    def exact(self) -> dict[str, int]:
        """The names themselves, and how databases write the numbers, dates and booleans that they name."""
        exact = dict(self._exact)
        if set(self._names) <= {"True", "False"}:  # SQLite's booleans are numbers
            exact |= {str(int(name == "True")): exact[name] for name in self._names}
        for name in self._names:
            for text in _list_printed_forms(name):
                if exact.setdefault(text, exact[name]) != exact[name]:
                    warn(
                        f"column {self._column.name!r} has the category {name!r}, which as a float a "
                        f"database may write as {text!r} and so mistake for another; store the column as text"
                    )
        return exact

    def list_foldings(self) -> list[tuple[str, str]]:
        """List replacements for these names' other capitals, since SQLite's LOWER knows only A to Z."""
        text = " ".join(self._names)
        letters = {*text, *text.upper(), *text.lower(), *("ß" if "ss" in text.casefold() else "")}
        return [
            (quote_text(letter), quote_text(letter.casefold()))
            for letter in sorted(letters)
            if not letter.isascii() and letter != letter.casefold()
        ]


def _strip_zeros(text: str) -> str:
    """Make '7' of '+07' and of '7.0', and '' of '0'. Give NULL for text that is no whole number."""
    has_digit = is_among(f"SUBSTR(LTRIM({text}, '+-'), 1, 1)", "0123456789")
    ending = f"LTRIM(SUBSTR({text}, 2), {DIGITS})"
    branches = [
        (f"NOT {has_digit}", "NULL"),
        (f"{ending} = ''", text),
        (is_among(ending, [".0", ".00", ",0", ",00"]), f"RTRIM(RTRIM({text}, '0'), '.,')"),
    ]
    return f"LTRIM({choose(branches)}, '+0')"


def _list_printed_forms(name: str) -> Iterator[str]:
    """Yield what a cast to text can make of a float or a timestamp that `category_name` gave this name."""
    if _DATE.fullmatch(name):
        stamp = name.replace("T", " ")
        stamp += " 00:00:00"[len(stamp) - 10 :]
        for text in stamp, stamp.rstrip("0") if "." in stamp else f"{stamp}.000000":
            yield from (text, f"{text}+00")
    elif _DECIMAL.fullmatch(name):
        number = float(name)
        short = f"{number:.15g}"
        if name == "0":
            yield from ("-0", "-0.0")
        elif (name == repr(number) and not number.is_integer()) or ("e" in short and float(short) == number):
            yield from (repr(number), short, short if "." in short else short.replace("e", ".0e"))
            yield f"{number:.17g}"
            with np.errstate(over="ignore"):
                if float(np.float32(number)) == number:
                    yield str(np.float32(number))
