"""How one file writes its numbers and dates, and the reading of a column by those habits."""

from collections.abc import Collection

import polars as pl

from oddsmith.errors import InputError
from oddsmith.table.files import dates, numbers
from oddsmith.table.files.cells import NONE_PLAIN, PlainNumbers, TableFile, with_decimal_points
from oddsmith.table.files.source import Source, Spelling
from oddsmith.table.files.words import NO_VALUE, fold, tidy_cells

CODE = r"^0\d\d+$"  # digits that a number would not keep
_EVIDENCE_CELLS = 200_000


class Habits:
    """A doubtful cell is settled by an option, its column, the rest of the file, or the training file."""

    def __init__(self, file: TableFile, source: Source) -> None:
        self.options, self.sample = file.options, file.sample()
        self._typed_file = file.separator is None  # its own numbers come with points, whatever its text has
        texts = [column for column in self.sample if column.dtype == pl.String] or [
            pl.Series(dtype=pl.String)
        ]
        cells = pl.concat(text.head(_EVIDENCE_CELLS // len(texts)) for text in texts).str.strip_chars()
        seen = None if self._typed_file else _clear_winner(numbers.decimal_evidence(cells))
        trained = source.decimal if source.separator == file.separator else None
        usual = "point" if file.separator in (",", " ", None) else None
        self.decimal = self.options.decimal or seen or trained or usual
        self._date_order = self.options.dates or _clear_winner(dates.order_evidence(cells))
        self.orders: dict[str, str] = {}  # of day and month, in each column where it has mattered

    def plain_numbers(self, names: Collection[str]) -> PlainNumbers:
        """Those of the columns whose first rows are plain numbers, but for one word that means "missing"."""
        texts = [column for column in self.sample if column.name in names]
        if self.decimal is None or self._typed_file or not texts:
            return NONE_PLAIN
        cells, comma = pl.concat(texts), self.decimal == "comma"
        text = with_decimal_points(cells.str.strip_chars_start(), comma)
        lossy = text.str.contains(rf"{CODE}|^-?\d{{16,}}$")
        rows = ((text.cast(pl.Float64, strict=False).is_null() & (text != "")) | lossy).arg_true()
        found = pl.DataFrame({"column": rows // self.sample.height, "word": cells.gather(rows)})
        blanks = {column.name: "" for column in texts}
        for column, words in found.group_by("column").agg(pl.col("word").unique().head(2)).iter_rows():
            if len(words) == 1 and fold(words[0]) in NO_VALUE:
                blanks[texts[column].name] = words[0]
            else:
                del blanks[texts[column].name]
        return PlainNumbers(blanks, comma)

    def numbers(self, cells: pl.Series, spelling: Spelling) -> pl.Series:
        """Text as numbers, null where it is none."""
        cells = cells.str.strip_chars()
        plain = cells
        if self.decimal != "point" and not self._typed_file:
            plain = cells.set(cells.str.contains(".", literal=True).fill_null(False), None)
            plain = plain.str.replace(",", ".", literal=True) if self.decimal == "comma" else plain
        values = numbers.parse_plain(plain)
        if not cells.filter(values.is_null()).str.contains(r"\d").any():
            return values
        firm = self.options.decimal is not None
        return numbers.parse_numbers(tidy_cells(cells), self.decimal, firm, spelling.unit)

    def dates(self, cells: pl.Series, spelling: Spelling) -> pl.Series:
        """Text as moments, null where it is none."""
        if (moments := dates.parse_iso(cells)) is not None:
            return moments
        usual = self.orders.get(cells.name) or self._date_order or spelling.dates
        moments, order = dates.parse_dates(tidy_cells(cells), usual, self.options.dates is not None)
        if order is not None and self.orders.setdefault(cells.name, order) != order:
            raise InputError(
                f"the dates in column {cells.name!r} turn {order} part way down the file; if all are, "
                f"give --dates {order}"
            )
        return moments.alias(cells.name)


def strays(cells: pl.Series, values: pl.Series) -> pl.DataFrame:
    """The `row` and `text` of each cell that gave no value, yet is no way of saying "missing"."""
    rows = (values.is_null() & cells.is_not_null()).arg_true()
    return pl.DataFrame({"row": rows, "text": tidy_cells(cells.gather(rows), NO_VALUE)}).drop_nulls()


def describe_strays(column: str, wanted: str, count: int, row: int, text: str) -> str:
    cells = f"1 cell that is not a {wanted}" if count == 1 else f"{count:,} cells that are not {wanted}s"
    return f"column {column!r} has {cells}, first {text[:40]!r} in row {row + 1:,}"


def _clear_winner(evidence: dict[str, int]) -> str | None:
    loser, winner = sorted(evidence, key=evidence.__getitem__)
    return winner if evidence[winner] > 10 * evidence[loser] else None
