"""Components restated for export: with thresholds on values, and with no bins.

A feature's value is a number, or for categories the code that an `EncodedFeatures` table gives. A value is
unseen if it is NaN where `missing_is_unseen`, or if it is the code `UNSEEN` where `is_encoded`. A special
value counts as NaN in its column's number and derived features.
"""

from dataclasses import dataclass

from oddsmith.core.arrays import Array, Bools, Float32s, Floats, Integers, UInt8s
from oddsmith.engine.bins.derived import DerivedFeatures
from oddsmith.model.components.steps import Term


@dataclass(frozen=True)
class EncodedFeatures:
    """The features that are looked up from one category column, or from a pair of them.

    Categories are numbered as the schema lists them. A new one comes next, and a missing value is −1.
    For one column, that number is the row of `codes`. For a pair, the row is the place in `pairs`, or
    −1 if the pair is not listed. A numeric column's special values are numbered like categories, and then
    an ordinary value comes next.
    """

    columns: tuple[int, ...]
    codes: UInt8s  # (categories or pairs, features)
    pairs: Integers  # (pairs, 2)
    unseen: dict[int, Bools]  # for each column of a pair, the categories that make the whole pair unseen


@dataclass(frozen=True)
class UsedFeatures:
    """Some features of a derived set. The set's stored record is its description: it holds no bins."""

    features: DerivedFeatures
    used: Integers


@dataclass(frozen=True)
class FeaturesDescription:
    """The features that a component reads, in order: numeric columns, encoded ones, and derived ones."""

    numeric_columns: Integers
    encoded: list[EncodedFeatures]
    derived: list[UsedFeatures]
    is_encoded: Bools  # by feature
    missing_is_unseen: Bools  # by feature
    # For each column with special values, numbered as above: those that make all its features unseen
    unseen_special_values: dict[int, Bools]


@dataclass(frozen=True)
class Conditions:
    """The distinct tests that splits make. A value goes left if it is from `low` to `high`, inclusive."""

    feature: Integers
    low: Floats
    high: Floats
    missing_goes_left: Bools


@dataclass(frozen=True)
class TreeGroup:
    """The trees that add to the same consecutive outputs."""

    first_output: int
    trees: Integers  # places in `TreesDescription.roots`
    leaves: Integers
    values: Float32s  # (leaves, outputs)


@dataclass(frozen=True)
class TreesDescription:
    """Trees whose splits and leaves are numbered across all trees. One with no split is in `base_score`.

    An unseen value goes down both sides of a split, weighted by `left_fractions`.
    """

    base_score: Floats
    features: FeaturesDescription
    conditions: Conditions
    split_conditions: Integers  # by split: its place in `conditions`
    children: Integers  # (splits, 2): another split, or ~leaf
    left_fractions: Float32s
    roots: Integers
    n_leaves: int
    groups: list[TreeGroup]


@dataclass(frozen=True)
class TermsDescription:
    """Step functions of single features.

    Where k of its thresholds lie below the feature, a term has entry k of its `values`. If unseen, it is 0.
    """

    features: Integers  # by term: a place among the component's features
    thresholds: list[Floats]  # by term, rising
    values: list[Float32s]  # by term
    if_missing: Float32s  # by term


@dataclass(frozen=True)
class LinearDescription:
    """The terms' values times `coefficients`."""

    base_score: Floats
    features: FeaturesDescription
    terms: TermsDescription
    coefficients: Float32s  # (terms, n_outputs)


@dataclass(frozen=True)
class NetworksDescription:
    """`factor` times the sum of some networks, whose inputs are the terms. Only the first layer has biases.

    A hidden unit that receives x passes on x · clip(`gate_slope` · x + 1/2, 0, 1). Here x is at most
    `max_unit`. Both x and the result are rounded to multiples of `unit_step`, with halves going up.
    """

    base_score: Floats
    features: FeaturesDescription
    terms: TermsDescription
    first_weights: Array  # (networks, terms, units); all weights are float16
    biases: Array  # (networks, units)
    hidden_weights: Array  # (networks, later hidden layers, units below, units)
    output_weights: Array  # (networks, units, n_outputs)
    gate_slope: float
    unit_step: float
    max_unit: float
    factor: float


BinnedDescription = TreesDescription | LinearDescription | NetworksDescription


@dataclass(frozen=True)
class HazardsDescription:
    """A score for each cause and then each period: the sum of that cause's components.

    They read the period's number, counted from 0, as the numeric column at `period_position`.
    """

    by_cause: list[list[BinnedDescription]]
    period_position: int
    n_periods: int


@dataclass(frozen=True)
class HorizonRiskDescription:
    """The log odds that a first event of a counted cause comes in one of some steps of time.

    In a step, a cause's hazard is `baseline` · exp(`slopes` · score), for the step's period. The exponent is
    clipped to ± `max_log_ratio`. Of those with no event yet, 1 − exp(−total hazard) have one, and the causes
    share them in proportion to their hazards. The risk and its complement are at least `min_probability`.
    """

    scores: HazardsDescription
    slopes: Floats  # (causes, periods)
    baseline: Floats  # (causes, steps)
    periods: Integers  # by step
    is_counted: Bools  # by cause
    max_log_ratio: float
    min_probability: float


@dataclass(frozen=True)
class AdditiveDescription:
    """The base score plus the terms' values. A term's stored record is its description: it holds no bins."""

    base_score: Floats
    terms: tuple[Term, ...]


ComponentDescription = BinnedDescription | AdditiveDescription | HazardsDescription | HorizonRiskDescription
