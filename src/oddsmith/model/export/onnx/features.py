"""From a graph's inputs to the features that components read: numbers as they are, categories as codes."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from oddsmith.core.arrays import Floats, Integers
from oddsmith.core.onnx.graph import DOUBLE, ML_DOMAIN, Graph, Value
from oddsmith.data.codes import find_codes, spell_codes
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.bins.dates import DateFeatures
from oddsmith.engine.bins.derived import DerivedFeatures
from oddsmith.engine.bins.differences import DifferenceFeatures
from oddsmith.engine.bins.ratios import ProductFeatures, RelativeFeatures
from oddsmith.engine.text.features import TextFeatures
from oddsmith.model.components.description import EncodedFeatures, FeaturesDescription
from oddsmith.model.export.description import ModelDescription
from oddsmith.model.export.onnx import interface
from oddsmith.model.export.onnx.categories import add_places
from oddsmith.model.export.onnx.dates import add_date_parts
from oddsmith.model.export.onnx.text import add_text_features

_PAIR_STRIDE = 2**32  # more than the categories of any column
_UNSEEN_NUMBER = -1.2345678901234567e308  # no table holds it


class FeatureReader:
    """Adds the nodes that make features. A column that serves several features or components is read once."""

    def __init__(self, graph: Graph, model: ModelDescription, inputs: interface.Interface) -> None:
        self._graph = graph
        self._columns = model.schema.columns
        self._missing_codes = model.missing_codes
        self._units = model.units
        self._is_matrix = inputs.is_matrix
        self.first_input = Value(graph, inputs.columns[0].name)
        self._read_number_once = cache(self._read_number)
        self.read_category = cache(self._read_category)
        self._derived_by_id: dict[int, Value] = {}

    def read(self, features: FeaturesDescription) -> Value:
        """Make an (n_rows, n_features) matrix."""
        parts = []
        if len(features.numeric_columns):
            numbers = self.read_amounts(features.numeric_columns)
            parts.append(self._mark_unseen(numbers, features.numeric_columns[:, None].tolist(), features))
        parts += map(self._encode, features.encoded)
        for each in features.derived:
            if id(each.features) not in self._derived_by_id:
                self._derived_by_id[id(each.features)] = self._derive(each.features)
            values = self._graph.Gather(self._derived_by_id[id(each.features)], each.used, axis=1)
            sources = [each.features.sources[feature] for feature in each.used]
            parts.append(self._mark_unseen(values, sources, features))
        return self._graph.Concat(*parts, axis=1)

    def _derive(self, features: DerivedFeatures) -> Value:
        """Compute (n_rows, n_features) doubles, as `features.compute` does."""
        match features:
            case DifferenceFeatures():
                first, second = map(self.read_amounts, features.pairs.T)
                return first - second * features.factors
            case ProductFeatures():
                first, second = (
                    self.read_amounts(features.pairs[:, k]) - features.centres[:, k] for k in (0, 1)
                )
                return first / second if features.is_ratio else first * second
            case RelativeFeatures():
                categories = map(self.read_category, features.pairs[:, 1].tolist())
                by_feature = map(self._graph.Gather, (each[:, None] for each in features.typical), categories)
                typical = self._graph.Concat(*by_feature, axis=1)
                numbers = self.read_amounts(features.pairs[:, 0])
                return numbers / typical if features.is_ratio else numbers - typical
            case TextFeatures():
                texts = Value(self._graph, self._columns[features.position].name)
                return add_text_features(self._graph, features, texts, self.read_category(features.position))
            case DateFeatures():
                return add_date_parts(self._graph, features, self._read_number_once(features.position))
        raise NotImplementedError(type(features))

    def read_amounts(self, positions: Integers) -> Value:
        """Read numeric columns, with NaN in place of special values and of codes for missing."""
        numbers = self._read_numbers(positions)
        codes_by_column = [
            spell_codes([*self._columns[k].special_values, *self._missing_codes.get(k, ())])
            for k in positions.tolist()
        ]
        codes = np.unique(np.hstack(codes_by_column))
        if not len(codes):
            return numbers
        # One search gives each value's place among all the codes. A table says if its column has that one.
        is_code = np.array([np.append(np.isin(codes, each), False) for each in codes_by_column])
        places = self._find_places(numbers, codes, np.arange(len(codes)), len(codes))
        starts = np.arange(len(positions), dtype=np.int64) * is_code.shape[1]
        return self._graph.Where(self._graph.Gather(is_code.ravel(), places + starts), np.nan, numbers)

    def _read_numbers(self, positions: Integers) -> Value:
        if self._is_matrix:
            return self._graph.Gather(self.first_input, positions, axis=1)
        return self._graph.Concat(*map(self._read_number_once, positions.tolist()), axis=1)

    def _read_number(self, position: int) -> Value:
        graph = self._graph
        column = self._columns[position]
        if column.levels:
            ranks = np.append(np.arange(len(column.levels)), [np.nan, np.nan])  # then new, then missing
            return graph.Gather(ranks[:, None], self.read_category(position))
        given = Value(graph, column.name)
        if not interface.has_two_parts(column):
            return graph.Unsqueeze(given, [1])
        origin, unit = interface.split_origin_and_unit(column, self._units[position])
        return graph.ReduceSum((given - origin) * unit, [1])

    def _read_category(self, position: int) -> Value:
        """Number a column's texts, or its special values, as `EncodedFeatures` expects."""
        column = self._columns[position]
        if column.special_values:
            return self._read_special_values(position)
        return add_places(self._graph, column)

    def _read_special_values(self, position: int) -> Value:
        graph = self._graph
        special_values = self._columns[position].special_values
        numbers = graph.Reshape(self._read_numbers(np.array([position])), [-1])
        codes = np.unique(spell_codes([*special_values, *self._missing_codes.get(position, ())]))
        places = find_codes(codes, special_values)
        places[places == len(special_values)] = -1  # the codes for missing
        return graph.Where(
            graph.IsNaN(numbers), -1, self._find_places(numbers, codes, places, len(special_values))
        )

    def _find_places(self, numbers: Value, keys: Floats, places: Integers, default: int) -> Value:
        return self._graph.LabelEncoder(
            numbers,
            domain=ML_DOMAIN,
            keys_tensor=keys,
            values_tensor=places.astype(np.int64),
            default_tensor=np.array([default], np.int64),
        )

    def _mark_unseen(
        self, values: Value, sources: Sequence[Sequence[int]], features: FeaturesDescription
    ) -> Value:
        """Mark the values that come from an unseen special value. `sources` has each feature's columns."""
        for position, is_unseen in features.unseen_special_values.items():
            is_marked = is_unseen[:, None] & [position in columns for columns in sources]
            if is_marked.any():
                is_marked_cell = self._graph.Gather(is_marked, self.read_category(position))
                values = self._graph.Where(is_marked_cell, _UNSEEN_NUMBER, values)
        return values

    def _encode(self, encoded: EncodedFeatures) -> Value:
        graph = self._graph
        categories = [self.read_category(position) for position in encoded.columns]
        rows = categories[0] if len(categories) == 1 else self._find_pairs(encoded.pairs, *categories)
        codes = graph.Cast(graph.Gather(encoded.codes, rows), to=DOUBLE)
        for position, is_unseen in encoded.unseen.items():
            is_unseen_row = graph.Gather(is_unseen[:, None], self.read_category(position))
            codes = graph.Where(is_unseen_row, float(UNSEEN), codes)
        return codes

    def _find_pairs(self, pairs: Integers, first: Value, second: Value) -> Value:
        """Find each row's place among `pairs`, or −1."""
        return self._graph.LabelEncoder(
            first * _PAIR_STRIDE + second,
            domain=ML_DOMAIN,
            keys_int64s=(pairs[:, 0] * _PAIR_STRIDE + pairs[:, 1]).tolist(),
            values_int64s=list(range(len(pairs))),
            default_int64=-1,
        )


def find_unseen(graph: Graph, features: FeaturesDescription, values: Value) -> Value:
    """Mark the (n_rows, n_features) values that training never met."""
    is_marked = graph.Equal(values, np.where(features.is_encoded, float(UNSEEN), _UNSEEN_NUMBER))
    return is_marked | (graph.IsNaN(values) & features.missing_is_unseen)
