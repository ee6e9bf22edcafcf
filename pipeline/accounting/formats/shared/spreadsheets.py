"""Numbers as spreadsheets save them: with marks between thousands, or a decimal comma."""

from collections.abc import Collection

import polars as pl

from pipeline.accounting.formats.shared.normaliser import fault_where
from pipeline.accounting.formats.shared.values import GROUP_MARKS, all_integers

_OTHER = {".": ",", ",": "."}
_USUAL_DECIMAL_MARK = {",": ".", ";": ","}
"""By the table's separator."""
_MARKS = f".,{GROUP_MARKS}"
_EITHER = r"^[1-9]\d{0,2}[.,]\d{3}$"


def plain_numbers(
    rows: pl.DataFrame, separator: str, whole: Collection[str], fractional: Collection[str]
) -> pl.DataFrame:
    """The rows with these columns' numbers spelt plainly.

    `1.500` is 1500 in a column of whole numbers. Elsewhere the table's other numbers must tell
    which is the decimal mark, or else its separator; if neither does, the row is at fault.
    """
    names = [n for n in (*whole, *fractional) if n in rows and not all_integers(rows[n])]
    names = [name for name in names if rows[name].str.contains(rf"^ *\d+[{_MARKS}]\d").any()]
    if not names:
        return rows
    spaced = rf"^[1-9]\d{{0,2}}(?:[{GROUP_MARKS}]\d{{3}})+(?:[.,]\d+)?$"
    text = pl.col(names).str.strip_chars()
    unspaced = text.str.replace_all(f"[{GROUP_MARKS}]", "")
    rows = rows.with_columns(pl.when(text.str.contains(spaced)).then(unspaced).otherwise(text))
    shown = _decimal_mark(rows.select(names), whole)
    for name in names:
        cell, decimal = pl.col(name), shown or _USUAL_DECIMAL_MARK.get(separator)
        if not shown and separator != "," and name not in whole:
            # Programs write a decimal point beside any separator.
            decimal = "," if separator == ";" and not rows[name].str.contains(r"\.").any() else None
        if not shown and separator == ";" and rows[name].str.contains(r"^\d+,000$").any():
            decimal = None if name in whole else decimal
        either = cell.str.contains(_EITHER)
        grouped = cell.str.contains(_grouped(".")) | cell.str.contains(_grouped(","))
        thousands = grouped & ~either
        if name in whole:
            thousands |= either & ~cell.str.ends_with("000")
        if decimal:
            thousands |= either & ~cell.str.contains(decimal, literal=True)
        else:
            reason = pl.format(
                f"{name}: '{{}}' may be thousands or a fraction; save numbers without thousands "
                "separators, and with a decimal point in a table with commas",
                cell,
            )
            rows = rows.with_columns(fault_where(either & ~thousands, reason))
        no_points, no_commas = (cell.str.replace_all(mark, "", literal=True) for mark in ".,")
        digits = pl.when(cell.str.contains(r"^\d+\.")).then(no_points).otherwise(no_commas)
        plain = pl.when(thousands).then(digits).otherwise(cell)
        exponent = "" if name in whole else r"(?:[eE][+-]?\d+)?"
        rows = rows.with_columns(plain.str.replace(rf"^(\d+),(\d+{exponent})$", "$1.$2"))
    return rows


def _grouped(mark: str) -> str:
    return rf"^[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+(?:[{_OTHER[mark]}]\d+)?$"


def _decimal_mark(numbers: pl.DataFrame, whole: Collection[str]) -> str | None:
    """The one that these numbers show, if they agree."""
    marks = set()
    for column in numbers:
        sure = ~column.str.contains(_EITHER)
        for mark, other in _OTHER.items():
            counted = ~column.str.ends_with("000") & (column.name in whole)
            fractions = column.str.contains(rf"^\d+[{mark}]\d+$") & sure
            if (fractions | (column.str.contains(_grouped(other)) & (sure | counted))).any():
                marks.add(mark)
    return marks.pop() if len(marks) == 1 else None
