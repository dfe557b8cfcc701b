"""Numbers as people write them: decimal commas, thousands marks, currency signs, percentages and units."""

import polars as pl

from oddsmith.errors import InputError

_EXPONENT = r"(?:[eE][-+]?\d+)?$"
_FORMS = {  # the pattern of a number with each decimal mark, and the thousands mark that goes with it
    "point": (rf"^[-+]?(?:[1-9]\d{{0,2}}(?:,\d{{2,3}})*,\d{{3}}|\d*)(?:\.\d*)?{_EXPONENT}", ","),
    "comma": (rf"^[-+]?(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d*)(?:,\d+)?{_EXPONENT}", "."),
}
_UNIT = r"^[-+]?[\d.,]*\d (\p{L}[\p{L}/²³]*|°[CF]?)$"
_LAST_EXACT_FLOAT = 2**53
_TRUTHS = {"true": 1.0, "false": 0.0}


def decimal_evidence(cells: pl.Series) -> dict[str, int]:
    """For each decimal mark, how many cells are numbers only if that is the mark."""
    marked = _bare(cells.filter(cells.str.contains(r"\d[.,]\d")))
    point, comma = (marked.str.contains(pattern) for pattern, _ in _FORMS.values())
    return {"point": int((point & ~comma).sum()), "comma": int((comma & ~point).sum())}


def find_unit(cells: pl.Series) -> str | None:
    """The one unit that follows the numbers, if most cells have it."""
    units = cells.drop_nulls().str.extract(_UNIT)
    return (
        units.drop_nulls()[0]
        if units.drop_nulls().n_unique() == 1 and 2 * units.count() > len(units)
        else None
    )


def parse_plain(cells: pl.Series) -> pl.Series:
    """Numbers as programs write them. Whole numbers too long for a float stay whole."""
    floats = cells.cast(pl.Float64, strict=False)
    if (floats.abs() >= _LAST_EXACT_FLOAT).any():
        whole = cells.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == floats.null_count() else floats
    return floats


def parse_numbers(cells: pl.Series, decimal: str | None, firm: bool, unit: str | None = None) -> pl.Series:
    """Tidy text as numbers, null where it is none.

    `decimal` is the file's mark, if known. Unless it is `firm`, the column's own evidence comes first.
    """
    text = _bare(cells if unit is None else cells.str.strip_suffix(f" {unit}"))
    evidence = decimal_evidence(text)
    if not firm and evidence["point"] != evidence["comma"]:
        decimal = max(evidence, key=evidence.__getitem__)
    numbers = _with_mark(text, decimal or "point")
    if decimal is None:
        _check_unambiguous(cells, numbers, _with_mark(text, "comma"))
    percent = cells.str.ends_with("%")
    if percent.any():  # shifting the exponent, unlike dividing, gives just the float that 0.07 would
        hundredths = (numbers.cast(pl.String) + "e-2").cast(pl.Float64, strict=False).fill_null(numbers / 100)
        return hundredths.zip_with(percent, numbers.cast(pl.Float64))
    return numbers


def parse_truths(cells: pl.Series, also: dict[str, float] | None = None) -> pl.Series:
    return cells.str.to_lowercase().replace_strict(
        _TRUTHS | (also or {}), default=None, return_dtype=pl.Float64
    )


def _bare(cells: pl.Series) -> pl.Series:
    """Without currency and percent signs or spaces between thousands, and with a plain minus sign."""
    if not cells.str.contains(r"[^0-9.,eE+-]").any():
        return cells
    text = cells.str.normalize("NFKC").str.replace("−", "-").str.replace(r" ?[$€£¥₹] ?| ?%$", "")
    grouped = text.str.contains(r"^[-+(]?\d{1,3}(?:[ '\u2019]\d{3})+(?:[.,]\d+)?\)?$")
    text = text.str.replace_all(r"[ '\u2019]", "").zip_with(grouped, text)
    return text.str.replace(r"^\(([\d.,]+)\)$", "-${1}")  # an accountant's minus


def _with_mark(text: pl.Series, decimal: str) -> pl.Series:
    pattern, thousands = _FORMS[decimal]
    plain = text.str.replace_all(thousands, "", literal=True).str.replace(",", ".", literal=True)
    valid = text.str.contains(pattern + "|^[-+]?(?i:inf|infinity)$")
    return parse_plain(plain.set(~valid.fill_null(False), None))


def _check_unambiguous(cells: pl.Series, by_point: pl.Series, by_comma: pl.Series) -> None:
    doubtful = (by_point != by_comma).arg_true()
    if len(doubtful) and 2 * by_point.count() > cells.count():
        row = doubtful[0]
        raise InputError(
            f"{cells[row]!r} in column {cells.name!r} could be {by_point[row]:g} or {by_comma[row]:g}; "
            "give --decimal point or --decimal comma"
        )
