"""The text member: each class's text score, added to that class's own score.

Among many classes, the other members would have to learn from scratch which score speaks of which class.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int64s, UInt8s
from oddsmith.engine.bins.codes import MISSING
from oddsmith.engine.text.features import find_score_features
from oddsmith.model.components.linear import LinearTerms
from oddsmith.training.dataset import BinnedDataset
from oddsmith.training.folds import BinnedFold
from oddsmith.training.local_folds import gather_folds
from oddsmith.training.members import Member, MemberFit, StandaloneModel
from oddsmith.training.progress import FitMonitor

_ROWS_FOR_MEANS = 5000


@dataclass(frozen=True)
class TextSum(StandaloneModel):
    """It learns nothing from a fold, since the scores are out of fold already."""

    features: Int64s
    classes: Int64s  # by feature
    tables: Float32s  # (n_features, n_codes): the score of each code
    code_shares: Floats  # (n_features, n_codes): of the training weight

    @classmethod
    def make_component(cls, models: Sequence[Self], weight: float, binned: BinnedDataset) -> LinearTerms:
        model = models[0]
        dataset = binned.dataset
        means = (model.tables * model.code_shares).sum(axis=1)
        tables = model.tables - means[:, None]
        coefficients = weight * (model.classes[:, None] == np.arange(dataset.n_outputs))
        hessians = (dataset.class_totals * (1 - dataset.prevalence))[model.classes]
        return LinearTerms.from_terms(
            binned.make_binning(),
            base_score=(coefficients * means[:, None]).sum(axis=0),
            features=model.features,
            tables=tables.astype(np.float32),
            coefficients=coefficients.astype(np.float32),
            gains=weight * hessians * (tables**2 * model.code_shares).sum(axis=1),
        )

    def score(self, codes: UInt8s, n_outputs: int) -> Floats:
        """(n_rows, n_outputs) scores from the codes of `features`."""
        scores = np.zeros((n_outputs, codes.shape[1]))
        for label, table, own_codes in zip(self.classes, self.tables, codes, strict=True):
            scores[label] += table[own_codes]
        return scores.T


@dataclass(frozen=True)
class TextMember(Member):
    relative_cost = 0
    is_linear = True

    def fit(
        self, binned: BinnedDataset, folds: list[BinnedFold], refits: list[BinnedFold], monitor: FitMonitor
    ) -> MemberFit | None:
        dataset = binned.dataset
        if dataset.n_classes == 2:  # the linear member has no trouble with one score
            return None
        found = find_score_features(binned.make_binning())
        if not found:
            return None
        features = np.concatenate([numbers for _, numbers in found])
        classes = np.concatenate([text.classes for text, _ in found])
        n_codes = int(binned.features.n_bins[features].max())
        binner = binned.encoder.binner
        edges = map(binner.derived_bins.get_edges, features - binner.first_derived)
        tables = np.array([_list_centres(each, n_codes) for each in edges], np.float32)

        local = gather_folds(dataset, folds, _ROWS_FOR_MEANS)
        data = local.data[0]  # these features have the same codes in every fold
        codes = np.asarray(data.codes)[features]
        weights = np.where(data.is_validation, 0, data.weights) / binned.encoder.class_weights[data.labels]
        shares = np.array([np.bincount(each, weights, n_codes) for each in codes]) / weights.sum()
        model = TextSum(features, classes, tables, shares)
        out_of_fold = model.score(codes[:, np.concatenate(local.validation)], dataset.n_outputs)
        return MemberFit([model] * (len(folds) + len(refits)), out_of_fold)


def _list_centres(edges: Floats, n_codes: int) -> Floats:
    """The middle of each code's bin, and 0 for a missing text. An open bin is as wide as its neighbour."""
    centres = np.zeros(n_codes)
    if len(edges):
        bounds = np.pad(edges, 1, mode="reflect", reflect_type="odd")
        middles = (bounds[1:] + bounds[:-1]) / 2
        centres[MISSING + 1 :] = np.pad(middles, (0, n_codes - len(bounds)), mode="edge")
    return centres
