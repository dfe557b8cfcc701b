"""Open a table of any format. The first bytes decide which, whatever the file is called."""

import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import polars as pl

from oddsmith.errors import InputError, listed, suggest
from oddsmith.table.files.blocks import TextBlocks
from oddsmith.table.files.cells import NONE_PLAIN, PlainNumbers, TableFile, check_cell_lengths
from oddsmith.table.files.delimited import DelimitedFile
from oddsmith.table.files.options import MOST_COLUMNS, ReadOptions
from oddsmith.table.files.workbook import Workbook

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
