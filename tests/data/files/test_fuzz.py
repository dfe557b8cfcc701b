"""Damaged and jumbled files are read or refused; nothing else may happen.

ODDSMITH_FUZZ=20000 runs that many cases of each kind.
"""

import bz2
import gzip
import io
import lzma
import os
import random
import warnings
import zipfile
from contextlib import suppress

import pyreadstat
import pytest

from oddsmith import InputError
from oddsmith.data.files import blocks
from oddsmith.data.files.casting import SchemaCaster
from oddsmith.data.files.cells import FileCells
from oddsmith.data.files.metadata import FileMetadata
from oddsmith.data.files.opening import open_table
from oddsmith.data.files.options import ReadOptions
from oddsmith.data.schema import Column, Schema

CASES = int(os.environ.get("ODDSMITH_FUZZ", 60))
KINDS = {"age": "number", "amount": "number", "seen": "date", "city": "category"}
CELLS = [
    *("", " ", "NA", "-", "?", "true", "Total", "age", "é", "٣", "²", "\0", '"', '""', '"a\nb"', "*", "^a$"),
    *(
        "1",
        "007",
        "1.234",
        '"1,5"',
        "1 234",
        "7%",
        "$5",
        "(5)",
        "5-",
        "70 kg",
        "1e999",
        "nan",
        "9" * 18,
        "9" * 30,
    ),
    *("45123", "2024-01-31", "31/01/24", "01/02/2024", "0000-00-00", "9999-12-31 23:59:59+14:00", "1JAN99"),
]
PLAIN = ["50", "12.5", "2023-05-06", "Oslo"]
PIECES = [b",", b";", b"\t", b'"', b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf", b" ", b"\n\n", b"\x1a"]


def jumbled(rng, _):
    separator = rng.choice(",;\t| ")
    pools = [[cell] * rng.choice([0, 9, 99, 99]) + rng.sample(CELLS, rng.choice([1, 2, 4])) for cell in PLAIN]
    rows = [list(KINDS)] * rng.choice([0, 1, 1, 1])
    rows += [[rng.choice(pool) for pool in pools] for _ in range(rng.choice([0, 1, 3, 40]))]
    return "\n".join(map(separator.join, rows)).encode(rng.choice(["utf-8", "utf-8", "utf-16"]))


def damaged(rng, intact_files):
    data = bytearray(rng.choice(intact_files))
    for _ in range(rng.choice([1, 1, 2, 6])):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.choice(PIECES), rng.randbytes(1), b""])
        data[at : at + rng.choice([0, len(piece), len(piece), 9, 9999])] = piece
    return bytes(data)


@pytest.fixture(scope="module")
def intact_files(clean, tmp_path_factory):
    text, parquet, workbook = clean.write_csv().encode(), io.BytesIO(), io.BytesIO()
    clean.write_parquet(parquet)
    clean.write_excel(workbook)
    feather, archive = io.BytesIO(), io.BytesIO()
    clean.write_ipc(feather)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.writestr(zipfile.ZipInfo("rows.csv"), text)
    folder = tmp_path_factory.mktemp("intact")
    writers = pyreadstat.write_dta, pyreadstat.write_sav, pyreadstat.write_xport
    for number, write in enumerate(writers):
        write(clean.to_pandas(), str(folder / str(number)))
    return [
        *[text] * 3,
        *(gzip.compress(text, mtime=0), bz2.compress(text), lzma.compress(text)),
        *(clean.write_json().encode(), clean.write_ndjson().encode()),
        *(each.getvalue() for each in (parquet, workbook, feather, archive)),
        *(path.read_bytes() for path in sorted(folder.iterdir())),
    ]


def read_as_fit_does(path, options):
    with open_table(path, options) as file:
        return Schema.infer(FileCells(file).make_frame(file.names))[1].n_rows


def read_as_predict_does(path, options):
    with open_table(path, options) as file:
        caster = SchemaCaster(file, [Column(name, kind) for name, kind in KINDS.items()], FileMetadata())
        return sum(caster.cast(batch).height for batch, _ in file.batches(caster.plain_numbers()))


@pytest.mark.parametrize("make", [jumbled, damaged])
def test_a_file_is_read_or_refused(make, intact_files, save, monkeypatch):
    warnings.simplefilter("ignore")
    both_read = 0
    for seed in range(CASES):
        rng = random.Random(seed)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", rng.choice([400, 1 << 20]))
        path, rows = save(make(rng, intact_files)), []
        options = ReadOptions(serial_dates=rng.choice([None, None, ["3"]]))
        for read in (read_as_fit_does, read_as_predict_does):
            with suppress(InputError):
                rows.append(read(path, options))
        assert len(set(rows)) <= 1, f"seed {seed}"
        both_read += len(rows) == 2
    assert both_read > CASES / 10
