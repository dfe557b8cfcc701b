"""The graph must give each text the place that Python's own reader does."""

import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oddsmith.data.columns import Categories
from oddsmith.data.schema import CATEGORY, TEXT, Column

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

from oddsmith.core.onnx.graph import Graph, declare  # noqa: E402
from oddsmith.model.export.onnx.categories import add_places  # noqa: E402

NAMES = [
    *[
        "medical",
        "Medical",
        "Day case",
        "Süd",
        "Straße",
        "ΟΔΟΣ",
        "İzmir",
        "서울",
        "東",
        "a.b",
        "(x|y)*",
        '5"',
        "it's",
    ],
    *["0", "5", "7", "07", "-3", "0.5", "0,5", "2.25", "1.125", "NA", "AA", "Aa", "a ", "'q'", "\\"],
]
RESPELLINGS = [
    str.upper,
    str.lower,
    str.title,
    str.casefold,
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace(" ", "\u00a0\t "),
    lambda text: text.replace(".", ","),
    *(form.format for form in (" {}", "{}\r\n", '"{}"', "' {} '", "\"{}'", "{}.0", "{},00", "{}.000", "0{}")),
    *(form.format for form in ("+{}", "-{}", "{}x", '{}"')),
]


def find_places(column, texts):
    graph = Graph([column.name, "places"])
    graph.Identity(add_places(graph, column), output="places")
    ends = [declare(column.name, object, ["rows"])], [declare("places", np.int64, ["rows"])]
    opsets = [onnx.helper.make_opsetid(*each) for each in graph.opsets.items()]
    model = onnx.helper.make_model(graph.finish("places", *ends), opset_imports=opsets, ir_version=10)
    assert set(graph.opsets) == {"", "ai.onnx.ml"}
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run(None, {column.name: np.array(texts, object)})[0].tolist()


def read_places(column, texts):
    places = column.read(Categories(np.arange(len(texts)), texts))
    return (places["category"] if column.kind == TEXT else places).tolist()


def respell_twice(names):
    once = {respell(name) for name in names for respell in RESPELLINGS}
    return sorted({*names, *once, *(respell(text) for text in once for respell in RESPELLINGS)})


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(NAMES), unique=True))
def test_any_spelling_among_any_categories(names):
    column = Column("ward", CATEGORY, categories=tuple(names))
    texts = respell_twice([*names[:8], "N/A", "", "?", "new", "7"])
    assert find_places(column, texts) == read_places(column, texts)


def test_every_name_at_once():
    column = Column("ward", CATEGORY, categories=tuple(NAMES))
    texts = respell_twice(NAMES)
    assert find_places(column, texts) == read_places(column, texts)


def test_the_common_values_of_free_text():
    names = ("No further remarks were made at that visit", "Paid in full", "Straße gesperrt", "7")
    column = Column("note", TEXT, categories=names)
    texts = respell_twice([*names[1:], "null"])
    assert find_places(column, texts) == read_places(column, texts)


def test_many_long_names_fit_in_the_patterns():
    names = [f"Ward {k} " + "of the old building, " * 30 + "north" for k in range(150)]
    column = Column("ward", CATEGORY, categories=tuple(names))
    assert find_places(column, [*map(str.upper, names), "Ward 1"]) == list(range(151))


@pytest.mark.parametrize("texts", [[], ["a"]])
def test_a_batch_without_other_spellings(texts):
    assert find_places(Column("ward", CATEGORY, categories=("a",)), texts) == [0] * len(texts)
