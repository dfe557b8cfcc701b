"""One row in arrays that are filled anew for each request, so that calls can be bound to them beforehand."""

from collections.abc import Callable

import numpy as np

from oddsmith.data.codes import find_codes, spell_codes
from oddsmith.data.schema import Schema

Step = Callable[[], object]  # a bound call. It returns something true if the row needs the general path


class Row:
    """Each array has a float for each column.

    `values` are as `Table.column` gives them. `ordinary` has NaN in place of special values. `indices` has
    each category's index, and for a column with special values what `find_codes` gives. In a schema without
    special values, the three are one array. `texts` has each text column's string, by position.
    """

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.values = np.zeros(len(schema.columns))
        self.texts: dict[int, str | None] = {}
        self._special_values = []
        for position, column in enumerate(schema.columns):
            if codes := column.special_values:
                spellings = spell_codes(codes).ravel()
                places = dict(zip(spellings.tolist(), find_codes(spellings, codes).tolist(), strict=True))
                self._special_values.append((position, places, len(codes)))
        self.ordinary = self.values.copy() if self._special_values else self.values
        self.indices = self.values.copy() if self._special_values else self.values
        self.steps: list[Step] = [self._set_special_values_apart] if self._special_values else []

    def _set_special_values_apart(self) -> None:
        self.ordinary[:] = self.values
        self.indices[:] = self.values
        for position, places, n_codes in self._special_values:
            value = self.values.item(position)
            if value in places:
                self.ordinary[position] = np.nan
            self.indices[position] = places.get(value, n_codes if value == value else -1)
