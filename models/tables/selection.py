"""Pick the columns that the user named out of a file's tables."""

from collections.abc import Sequence
from typing import NamedTuple

from ..errors import InputError
from ..readers.faults import listed, located
from .table import Column, Table

_SPLITS = ["train", "training", "est", "val", "valid", "validation", "test"]


class Selection(NamedTuple):
    table: Table
    split: str | None
    columns: list[list[Column]]
    """For each wanted name, its column or the columns of its matrix."""


def select(tables: Sequence[Table], wanted: Sequence[str]) -> list[Selection]:
    """Each table that has the names. Failing that, U and Y stand for U_train and Y_train, and so on."""
    selections = []
    for table in tables:
        with located(table.label):
            candidates = [Selection(table, None, [table.find(name) for name in wanted])]
            if not any(candidates[0].columns):
                candidates = [_select_split(table, wanted, split) for split in _SPLITS]
            for _, split, columns in candidates:
                if any(columns) and not all(columns):
                    raise _absent([table], [n for n, c in zip(wanted, columns, strict=True) if not c], split)
        selections += [candidate for candidate in candidates if all(candidate.columns)]
    if not selections:
        raise _absent(tables, wanted, None)
    return selections


def _select_split(table: Table, wanted: Sequence[str], split: str) -> Selection:
    return Selection(table, split, [table.find(f"{n}_{split}") or table.find(n + split) for n in wanted])


def signal_names(selection: Selection, wanted: Sequence[str]) -> list[list[str]]:
    """The names as the file has them, but without the ending of a split."""
    return [
        [name + c.name.removeprefix(c.variable or c.name) if selection.split else c.name for c in columns]
        for name, columns in zip(wanted, selection.columns, strict=True)
    ]


def _absent(tables: Sequence[Table], names: Sequence[str], split: str | None) -> InputError:
    present = dict.fromkeys(name for table in tables for name in table.names)
    missing = listed(f"{name}_{split}" if split else name for name in names)
    advice = f"Choose among {listed(present, 30)}." if present else "It holds no table of numbers."
    if "\N{REPLACEMENT CHARACTER}" in advice:
        advice += " Some names are not UTF-8. Save the file as CSV UTF-8, or give the columns' numbers."
    remarks = dict.fromkeys(table.remark for table in tables if table.remark)
    return InputError(" ".join([f"There is no column {missing}.", advice, *remarks]))
