"""Write rows batch by batch: atomically, never over an input, and never as a spreadsheet formula."""

import gzip
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

import polars as pl

from oddsmith.core.outputs import check_not_in_use, check_writable, replacing
from oddsmith.data.files.text import as_text
from oddsmith.errors import InputError

_FORMULA = r"^\s*[=@]|^[\t\r]|^\s*[-+]\s*\S"
_FORMULA_AFTER_SEMICOLON = r";(\s*(?:[=@]|[-+][^;]*[(|!]))"  # some spreadsheets split lines there
_SIGNED_NUMBER = r"^\s*[-+][\d.,]+([eE][-+]?\d+)?%?\s*$|^-inf$"
_REFUSED_SUFFIXES = (
    *(".xlsx", ".xls", ".ods", ".zip", ".bz2", ".xz", ".zst", ".odds", ".html"),
    *(".dta", ".sav", ".sas7bdat", ".xpt", ".feather", ".arrow", ".jsonl", ".ndjson", ".rds"),
)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work is done, a path that cannot or must not be written."""
    paths = [path for path in outputs if path is not None]
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("two outputs have the same path; give each its own")
    sources = [Path("/dev/stdin") if str(path) == "-" else path for path in inputs]
    for path in paths:
        if str(path) == "-" or (path.exists() and not path.is_file()):
            raise InputError(f"cannot write {str(path)!r}; name a file in a folder that exists")
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise InputError(f"{str(path)!r} is an input, which is never overwritten; choose another name")
        check_writable(path)
        check_not_in_use(path)


def write_rows(batches: Iterable[pl.DataFrame], path: Path | None, as_json: bool = False) -> None:
    """Write to standard output, as CSV or JSON; or to `path` in the format of its suffix."""
    if path is None:
        sys.stdout.flush()
        _write_text(batches, sys.stdout.buffer, ".json" if as_json else ".csv")
        return
    name = path.name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _REFUSED_SUFFIXES or name.endswith(".parquet.gz"):
        raise InputError(f"cannot write {path.name!r}; end the name in .csv, .tsv, .json or .parquet")
    with replacing(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(batches, scratch)
        elif name.endswith(".gz"):
            # Some programs unpack to the name in the header. A date there would make equal tables differ.
            with scratch.open("wb") as file, gzip.GzipFile(path.stem, "wb", fileobj=file, mtime=0) as packed:
                _write_text(batches, packed, suffix)
        else:
            with scratch.open("wb") as file:
                _write_text(batches, file, suffix)


def _write_text(batches: Iterable[pl.DataFrame], file: BinaryIO | gzip.GzipFile, suffix: str) -> None:
    batches = (pl.DataFrame(list(map(_make_writable, batch))) for batch in batches)
    if suffix == ".json":
        _write_json(batches, file)
        return
    separator = "\t" if suffix in (".tsv", ".tab") else ","
    for number, batch in enumerate(batches):
        if number == 0:
            names = _escape_formulas(pl.Series(batch.columns)).to_frame().transpose()
            file.write(names.write_csv(separator=separator, include_header=False).encode())
        escaped = pl.DataFrame([_escape_formulas(c) if c.dtype == pl.String else c for c in batch])
        file.write(escaped.write_csv(separator=separator, include_header=False).encode())


def _make_writable(values: pl.Series) -> pl.Series:
    """Turn a type that CSV and JSON lack, such as a duration or a categorical, into text."""
    is_basic = values.dtype in (pl.String, pl.Boolean, pl.Date, pl.Datetime, pl.Null)
    return values if is_basic or values.dtype.is_numeric() else as_text(values)


def _escape_formulas(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before whatever a spreadsheet would run. Signed numbers are left alone."""
    is_formula = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    if is_formula.any():
        cells = ("'" + cells).zip_with(is_formula.fill_null(False), cells).alias(cells.name)
    return cells.str.replace_all(_FORMULA_AFTER_SEMICOLON, ";'${1}")


def _write_json(batches: Iterable[pl.DataFrame], file: BinaryIO | gzip.GzipFile) -> None:
    """One array, with an object for each row."""
    prefix = "["
    for batch in batches:
        if batch.height:
            file.write((prefix + batch.write_json()[1:-1]).encode())
            prefix = ","
    file.write(b"[]\n" if prefix == "[" else b"]\n")


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """Polars cannot append to Parquet, so the batches wait on disk and not in memory."""
    with tempfile.TemporaryDirectory(prefix=".oddsmith-", dir=path.parent) as folder:
        parts = []
        for number, batch in enumerate(batches):
            parts.append(Path(folder, f"{number}.parquet"))
            batch.write_parquet(parts[-1], compression="lz4")
        pl.scan_parquet(parts, glob=False, hive_partitioning=False).sink_parquet(path)
