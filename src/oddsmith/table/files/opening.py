"""Open a table of any format. The first bytes decide which, whatever the file is called."""

import shutil
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from oddsmith.errors import InputError, listed, suggest
from oddsmith.table.files.blocks import TextBlocks
from oddsmith.table.files.cells import NONE_PLAIN, PlainNumbers, TableFile, check_cell_lengths
from oddsmith.table.files.delimited import DelimitedFile
from oddsmith.table.files.layout import HEAD_ROWS, count_names, find_layout, name_keys
from oddsmith.table.files.options import MOST_COLUMNS, MOST_WORKBOOK_BYTES, ReadOptions
from oddsmith.table.files.rows import gather
from oddsmith.table.files.words import Vocabulary, as_text

BATCH_CELLS = 2_000_000


@contextmanager
def open_table(path: Path, options: ReadOptions, expected: Collection[str] = ()) -> Iterator[TableFile]:
    """Open a file, or standard input for "-". Column names that are `expected` help to find the header."""
    name = "standard input" if str(path) == "-" else path.name
    with ExitStack() as stack:
        file = _open(name, _seekable(path, stack), options, expected)
        if patterns := [column for column in file.names if column.startswith("^") and column.endswith("$")]:
            raise InputError(
                f"rename column {listed(patterns)}, since Polars takes such a name for a pattern"
            )
        yield file


def _open(name: str, path: Path, options: ReadOptions, expected: Collection[str]) -> TableFile:
    with path.open("rb") as file:
        start = file.read(8)
    if is_parquet(path):
        return ParquetFile(name, path, options)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return Workbook(name, path, options, expected)
    return DelimitedFile(
        name, TextBlocks(path, start.startswith(b"\x1f\x8b"), options.encoding), options, expected
    )


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(5) == b"PAR1\x15"


def check_exists(path: Path) -> None:
    if path.is_dir():
        raise InputError(f"{str(path)!r} is a folder; name a file")
    if not path.exists():
        nearby = [entry.name for entry in path.parent.glob("*") if entry.is_file()]
        raise InputError(
            f"no file {str(path)!r}; {suggest(path.name, nearby) if nearby else 'check the path'}"
        )


def _seekable(path: Path, stack: ExitStack) -> Path:
    """The file itself, or a private copy of a pipe, which can be read only once."""
    if str(path) == "-":
        stream = sys.stdin.buffer
    else:
        check_exists(path)
        if path.is_file():
            return path.absolute()
        stream = stack.enter_context(path.open("rb"))
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oddsmith-")), "input")
    with copy.open("wb") as file:
        shutil.copyfileobj(stream, file)
    return copy


class ParquetFile(TableFile):
    form = "Parquet"

    def __init__(self, name: str, path: Path, options: ReadOptions) -> None:
        super().__init__(name, options)
        options.refuse("separator", "header", "sheet", "encoding", kind="a Parquet file")
        with self._checked():
            self._scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
            self.names = self._scan.collect_schema().names()
            self.path, self.rows = path, self._scan.select(pl.len()).collect().item()
        if not 0 < len(self.names) <= MOST_COLUMNS:
            raise InputError(f"{name} has {len(self.names):,} columns; the limit is 1 to {MOST_COLUMNS:,}")

    def batches(self, numbers: PlainNumbers = NONE_PLAIN) -> Iterator[tuple[pl.DataFrame, float]]:
        step = BATCH_CELLS // len(self.names)
        for start in range(0, self.rows or 1, step):
            batch = self.read(start, step, self.names)
            yield batch, (start + batch.height) / (self.rows or 1)

    def read(self, start: int, rows: int, columns: Sequence[str]) -> pl.DataFrame:
        with self._checked():
            return check_cell_lengths(self._scan.slice(start, rows).select(pl.col(list(columns))).collect())

    def whole(self, numbers: PlainNumbers = NONE_PLAIN) -> pl.DataFrame:
        with self._checked():
            return check_cell_lengths(self._scan.collect())

    @contextmanager
    def _checked(self) -> Iterator[None]:
        try:
            yield
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{self.name} is a damaged Parquet file ({error}); export it again") from None


class Workbook(TableFile):
    def __init__(self, name: str, path: Path, options: ReadOptions, expected: Collection[str]) -> None:
        super().__init__(name, options)
        options.refuse("separator", "encoding", kind="a workbook")
        self._sheet, others, grid = _read_sheet(name, path, options.sheet, expected)
        rows = [list(row) for row in grid.iter_rows()]
        layout = find_layout(rows[: HEAD_ROWS + (options.header or 0)], options.header, expected)
        self.names, self.has_header, self.notes = layout.names, layout.header is not None, layout.notes
        if others and options.sheet is None:
            self.notes.append(f"the workbook also has {listed(others)} (see --sheet)")
        self.skipped = list(layout.skipped)
        numbered = enumerate(rows[layout.first_row :], layout.first_row + 1)
        self._cells = gather(numbered, layout, True, self.skipped)

    @property
    def form(self) -> str:
        return f"sheet {self._sheet!r} of a workbook"

    def batches(self, numbers: PlainNumbers = NONE_PLAIN) -> Iterator[tuple[pl.DataFrame, float]]:
        yield self._cells, 1.0


def _read_sheet(
    name: str, path: Path, wanted: str | None, expected: Collection[str]
) -> tuple[str, list[str], pl.DataFrame]:
    """The sheet's name, the names of the others, and its cells as text."""
    import fastexcel

    try:
        _check_unpacked_size(name, path)
        book = fastexcel.read_excel(path.read_bytes())
        titles = book.sheet_names
        title = (
            _find_sheet(name, book, expected) if wanted is None else Vocabulary(titles).find(wanted, "sheet")
        )
        text = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(
            f"{name} is a zip archive, or a damaged or locked workbook; unpack or resave it"
        ) from None
    grid = pl.DataFrame(list(map(_unrounded, text, numbers)))
    return title, [other for other in titles if other != title], grid


def _find_sheet(name: str, book: Any, expected: Collection[str]) -> str:
    """The visible sheet whose header has the most expected names; among equals, the first that is a table."""
    if len(book.sheet_names) == 1:
        return book.sheet_names[0]
    merits, keys = {}, name_keys(expected)
    for title in book.sheet_names:
        sheet = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=HEAD_ROWS, dtypes="string")
        if sheet.visible == "visible" and sheet.height:
            rows = sheet.to_polars().fill_null("").iter_rows()
            names = max(count_names(list(row), keys) for row in rows)
            merits[title] = names, min(sheet.height, sheet.width) > 1
    if not merits:
        raise InputError(f"{name} has no visible sheet with rows; name one with --sheet")
    return max(merits, key=merits.__getitem__)


def _check_unpacked_size(name: str, path: Path) -> None:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_WORKBOOK_BYTES:
                raise InputError(f"{name} unpacks to over {MOST_WORKBOOK_BYTES >> 30} GiB; save it as CSV")


def _unrounded(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The reader rounds a number to nine decimals when it gives it as text."""
    rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return as_text(numbers).zip_with(rounded, text).fill_null("")
