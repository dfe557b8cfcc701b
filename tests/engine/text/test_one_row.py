"""A lone text's features are those of the same text in a table."""

import numpy as np
from numpy.testing import assert_array_equal
from simulated_notes import fit_quickly, get_text_features, make_notes

from oddsmith.data.row import Row


def test_a_lone_text_has_the_features_of_a_table():
    notes, y, _ = make_notes(400)
    notes[:40] = "A common phrase"
    model = fit_quickly(notes, y)
    features = get_text_features(model)
    rng = np.random.default_rng(0)
    pieces = [*" ".join(notes[40:50]).split(), *"  ,!?é字ßﬁ😀\ud800\U0003ffff7", "KA", "x" * 30]
    texts = ["".join(rng.choice(pieces, size)) for size in rng.integers(1, 60, 200)]
    texts += [None, "a COMMON phrase", "A common phrase", "...", *notes[40:60], notes[50] + " " + notes[50]]
    # The most words and the longest word that there is room for, and texts that are longer.
    texts += [each * size for each in ("!", "k", "ka ") for size in (4095, 4096, 4097, 12_000)]
    table = model.model_.read({"note": texts})
    row = Row(model.model_.schema)
    out = np.zeros(len(features.sources))
    write = features.bind_row(row, out)
    expected = features.compute(table).T
    assert len(np.unique(expected[:, 0])) > 100
    for category, text, wanted in zip(table.column(0), table.texts(0), expected, strict=True):
        row.values[0] = category
        row.texts[0] = text
        write()
        assert_array_equal(out, wanted)
