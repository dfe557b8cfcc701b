"""What Windows does differently, simulated: locked files, line ends, code pages, pipes and zip files."""

import errno
import gzip
import io
import os
import re
import sys
from pathlib import Path, PureWindowsPath

import pytest

import oddsmith
from oddsmith.cli import console, main

WRITERS = {
    "out.odds": "adapt risk.odds --prevalence 0.1 -o out.odds",
    "out.csv": "predict risk.odds new.csv -o out.csv",
    "out.csv.gz": "predict risk.odds new.csv -o out.csv.gz",
    "out.parquet": "predict risk.odds new.csv -o out.parquet",
    "out.json": "evaluate new.csv --target outcome --positive died --probability risk --report out.json",
    "out.png": "explain risk.odds new.csv --row 1 --plot out.png",
    "out.onnx": "export risk.odds -o out.onnx",
}


def lock(monkeypatch, name, method):
    """Make `Path.open` or `Path.replace` fail for one file, as they do while Excel has it open."""
    original = getattr(Path, method)

    def guarded(path, *arguments, **options):
        if (arguments[0] if method == "replace" else path).name == name:
            raise PermissionError(errno.EACCES, "Access is denied")
        return original(path, *arguments, **options)

    monkeypatch.setattr(Path, method, guarded)


@pytest.mark.parametrize("name", WRITERS)
def test_a_locked_output_is_refused_before_the_work(run, monkeypatch, name):
    Path(name).write_bytes(b"old")
    lock(monkeypatch, name, "open")
    outcome = run(WRITERS[name], status=2)
    assert f"{name!r}, which is open in another program" in outcome.err
    assert not outcome.out


@pytest.mark.parametrize("name", WRITERS)
def test_an_output_that_is_locked_meanwhile_loses_neither_file(run, monkeypatch, name):
    run(WRITERS[name])
    expected = Path(name).read_bytes()
    Path(name).write_bytes(b"old")
    lock(monkeypatch, name, "replace")
    kept = re.search("the new file is '(.*)'", run(WRITERS[name], status=2).err)[1]
    assert (Path(name).read_bytes(), Path(kept).read_bytes()) == (b"old", expected)
    assert not list(Path().glob(".*"))


def test_a_model_file_is_the_same_on_windows(run, monkeypatch):
    model = oddsmith.open_saved("risk.odds")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")  # which `zipfile` writes into each entry
        model.save("windows.odds")
    assert Path("windows.odds").read_bytes() == Path("risk.odds").read_bytes()


def test_a_packed_table_unpacks_to_its_own_name(run):
    run("predict risk.odds new.csv -o out.csv.gz")
    packed = Path("out.csv.gz").read_bytes()
    assert packed[4:8] == bytes(4)  # the date, in RFC 1952
    assert packed[10:].startswith(b"out.csv\0")
    assert gzip.decompress(packed).decode() == run("predict risk.odds new.csv").out


def test_redirected_text_keeps_its_signs(monkeypatch):
    redirected = io.TextIOWrapper(io.BytesIO(), "cp1252")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", redirected)
        patch.setattr(sys, "platform", "win32")
        with console.run_command([]):
            console.print_text("age ≤ 40")
    assert redirected.buffer.getvalue().decode().strip() == "age ≤ 40"


def test_a_closed_pipe_ends_a_command_quietly(run, monkeypatch, capsys):
    def fail(*_):
        monkeypatch.setattr(sys, "platform", "win32")
        raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(console, "print_result", fail)
    with Path(os.devnull).open("w") as output:
        monkeypatch.setattr(sys, "stdout", output)
        status = main(["describe", "risk.odds"])
        monkeypatch.undo()
    assert (status, capsys.readouterr().err) == (141, "")


def test_a_suggested_command_needs_no_quotes():
    command = console.format_command(["describe", PureWindowsPath(r"demo\risk.odds")])
    assert command == "oddsmith describe demo/risk.odds"
