import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegression

from oddsmith import InputError, OddsmithWarning, odds, shift
from oddsmith.core import storage
from oddsmith.core.rows import RowMetadata
from oddsmith.shift.recalibration import fit_line

pytestmark = pytest.mark.filterwarnings("error::oddsmith.OddsmithWarning")


def population(rng, rows, prevalences, old, separation=2.0, moved=0.0):
    """Labels drawn with `prevalences`, and the exact probabilities under the `old` prevalences."""
    y = rng.choice(len(prevalences), rows, p=prevalences)
    x = rng.normal(separation * y + moved)
    return y, odds.softmax(np.log(old) - (x[:, None] - separation * np.arange(len(prevalences))) ** 2 / 2)


def test_a_half_becomes_a_tenth_and_certainty_stays():
    assert shift.adjust_prevalence([0, 0.5, 1], 0.5, 0.1) == pytest.approx([0, 0.1, 1])
    assert shift.prevalence_update(0.5, 0.1).intercept == pytest.approx(-np.log(9))


@pytest.mark.parametrize(("old", "new"), [([0.7, 0.3], [0.95, 0.05]), ([0.5, 0.3, 0.2], [0.1, 0.1, 0.8])])
def test_adjusting_gives_the_new_populations_true_probabilities(old, new):
    before, after = (
        population(np.random.default_rng(0), 50, old, prevalences)[1] for prevalences in (old, new)
    )
    assert shift.adjust_prevalence(before, old, new) == pytest.approx(after)
    assert shift.prevalence_update(old, new).adjust(before) == pytest.approx(after)


@pytest.mark.parametrize("rows", [500, 20_000])
@pytest.mark.parametrize(("old", "new"), [([0.7, 0.3], [0.9, 0.1]), ([0.5, 0.3, 0.2], [0.2, 0.2, 0.6])])
def test_the_estimate_is_the_fixed_point_of_em(old, new, rows):
    p, prevalences = population(np.random.default_rng(0), rows, new, old)[1], old
    for _ in range(200):
        prevalences = shift.adjust_prevalence(p, old, prevalences).mean(axis=0)
    assert shift.estimate_prevalence(p, old).value == pytest.approx(
        prevalences[1] if len(old) == 2 else prevalences, 1e-4
    )


@pytest.mark.parametrize(("old", "new"), [([0.7, 0.3], [0.8, 0.2]), ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5])])
def test_the_interval_covers(old, new):
    rng = np.random.default_rng(0)
    found = [shift.estimate_prevalence(population(rng, 400, new, old)[1], old) for _ in range(250)]
    truth = new[1] if len(new) == 2 else np.array(new)
    assert 0.91 < np.mean([(one.low <= truth) & (truth <= one.high) for one in found]) < 0.985


def test_uninformative_probabilities_give_the_whole_range():
    found = shift.estimate_prevalence([0.3] * 100, 0.3)
    assert (found.value, found.low, found.high) == pytest.approx((0.3, 0, 1), abs=1e-4)


def test_certain_probabilities_are_counted():
    assert float(shift.estimate_prevalence([0] * 997 + [1] * 3, 0.5)) == pytest.approx(0.003)
    with pytest.warns(OddsmithWarning, match="class 1 is estimated at 0"):
        none = shift.estimate_prevalence([0] * 1000, 0.5)
    assert none.high == pytest.approx(1 - np.exp(-3.8415 / 2000), rel=1e-3)


@pytest.mark.parametrize(("old", "new"), [([0.7, 0.3], [0.4, 0.6]), ([0.5, 0.3, 0.2], [0.2, 0.3, 0.5])])
def test_only_a_change_other_than_label_shift_is_contradicted(old, new):
    rng = np.random.default_rng(0)
    reference, pure = (population(rng, 3000, prevalences, old)[1] for prevalences in (old, new))
    checked, unchecked = (
        shift.estimate_prevalence(pure, old, reference=given) for given in (reference, None)
    )
    assert (checked.contradicted, unchecked.contradicted) == (False, None)
    assert np.all(checked.low < unchecked.low)
    assert not shift.check_prevalence(pure, old, checked, reference).contradicted
    with pytest.warns(OddsmithWarning, match="contradict"):
        assert shift.check_prevalence(pure, old, old, reference).contradicted
    with pytest.warns(OddsmithWarning, match="contradict"):
        shift.estimate_prevalence(population(rng, 3000, old, old, moved=1)[1], old, reference=reference)


def miscalibrated(rng, rows, slope, intercept):
    z = rng.normal(-1, 1.5, rows)
    return rng.random(rows) < odds.to_probability(slope * z + intercept), odds.to_probability(z)


def test_refits_agree_with_statsmodels():
    y, p = miscalibrated(np.random.default_rng(0), 20_000, 0.6, 0.5)
    z, family = odds.to_score(p), sm.families.Binomial()
    both, level = (shift.recalibrate(y, p, method=method) for method in ("slope", "intercept"))
    assert [both.intercept, both.slope] == pytest.approx(
        sm.GLM(y, sm.add_constant(z), family).fit().params, 1e-3
    )
    assert level.intercept == pytest.approx(sm.GLM(y, z * 0 + 1, family, offset=z).fit().params[0], 1e-3)


@pytest.mark.parametrize(
    ("slope", "intercept", "method"), [(1, 0, "none"), (1, 1, "intercept"), (0.5, 0, "slope")]
)
def test_the_simplest_adequate_update_is_chosen(slope, intercept, method):
    rng = np.random.default_rng(0)
    chosen = [shift.recalibrate(*miscalibrated(rng, 500, slope, intercept)).method for _ in range(100)]
    assert chosen.count(method) >= 88


def test_duplicates_in_groups_are_no_more_evidence():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), 10)
    samples = [[values[groups] for values in miscalibrated(rng, 200, 1, 0)] for _ in range(40)]
    assert sum(shift.recalibrate(*sample, groups=groups).method != "none" for sample in samples) <= 6
    assert sum(shift.recalibrate(*sample).method != "none" for sample in samples) >= 20


def test_several_classes_recover_temperature_and_prevalence():
    old, new = np.array([0.5, 0.3, 0.2]), np.array([0.2, 0.2, 0.6])
    y, p = population(np.random.default_rng(0), 10_000, new, old)
    update = shift.recalibrate(y, odds.softmax(1.5 * np.log(p)))
    assert update.slope == pytest.approx(1 / 1.5, abs=0.03)
    assert update.intercepts == pytest.approx(shift.prevalence_update(old, new).intercepts, abs=0.15)


def test_weights_are_relative_and_zero_is_absent():
    y, p = miscalibrated(np.random.default_rng(0), 600, 0.5, 1)
    weights = np.arange(600) % 3
    given = shift.recalibrate(y, p, sample_weight=weights * 1e-6)
    kept = shift.recalibrate(y[weights > 0], p[weights > 0], sample_weight=weights[weights > 0])
    assert given.adjust(p) == pytest.approx(kept.adjust(p))


def test_log_odds_and_probabilities_give_one_update():
    rng = np.random.default_rng(0)
    y, p = miscalibrated(rng, 30_000, 0.8, 0.3)
    weights = rng.exponential(size=len(y))
    exact = shift.fit_update(odds.to_score(p), y * 1, weights)
    assert shift.recalibrate(y, p, sample_weight=weights).adjust(p) == pytest.approx(
        exact.adjust(p), abs=1e-4
    )


def test_an_update_follows_the_columns_whichever_class_is_positive():
    y, p = ["fraud", "ok", "ok", "ok"] * 100, np.full((400, 2), 0.5)
    assert shift.recalibrate(y, p, positive="fraud").adjust(p)[0] == pytest.approx([0.25, 0.75], abs=0.01)
    assert shift.recalibrate(y, p[:, 0], positive="fraud").adjust([0.5]) == pytest.approx(0.25, abs=0.01)


def test_uneven_weights_are_no_more_evidence():
    rng = np.random.default_rng(0)
    updates = [
        shift.recalibrate(*miscalibrated(rng, 400, 1, 0), sample_weight=rng.lognormal(size=400))
        for _ in range(100)
    ]
    assert sum(update.method != "none" for update in updates) <= 12


@pytest.mark.parametrize("y", [[0, 0, 0, 0], [0, 0, 1, 1]])
def test_a_handful_of_separable_labels_give_a_modest_update(y, tmp_path):
    update = shift.recalibrate(y, [0, 0.3, 0.6, 0.9], method="slope")
    assert 0.01 < update.adjust([0.5])[0] < 0.9
    storage.write(tmp_path / "update.odds", update)
    assert storage.read(tmp_path / "update.odds").adjust([0.2]) == update.adjust([0.2])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: shift.adjust_prevalence([0.5], 0.5, 10), "new prevalence must lie strictly between"),
        (lambda: shift.adjust_prevalence([0.5], np.nan, 0.1), "old prevalence"),
        (lambda: shift.adjust_prevalence([[0.2, 0.3, 0.5]], 0.5, 0.1), "each of the 3 classes"),
        (lambda: shift.adjust_prevalence([0.5], [0.5, 0.6], 0.1), "add up to 1"),
        (lambda: shift.estimate_prevalence([], 0.5), "no rows"),
        (lambda: shift.recalibrate([0, 1], [0.2, 0.7], method="slop"), "did you mean 'slope'"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@pytest.mark.parametrize("rows", [2000, 300_000])
def test_the_prevalences_are_the_fixed_point_of_em_even_for_a_class_of_one_certain_row(rows):
    rng, old = np.random.default_rng(0), np.full(3, 1 / 3)
    y = rng.choice(2, rows, p=[0.8, 0.2])
    p = odds.softmax(2 * rng.normal(2 * np.eye(3)[y]))
    p[1] = 0, 0, 1
    found = shift.estimate_prevalence(p, old)
    posterior = p * found.value / (p @ found.value)[:, None]
    assert posterior.mean(axis=0) == pytest.approx(found.value, rel=1e-4)
    assert (found.low < found.value).all() and (found.value < found.high).all()


@pytest.mark.parametrize("seed", range(20))
def test_certain_probabilities_give_the_counted_prevalences_however_far_from_the_old(seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(30, 1000, p=rng.dirichlet(np.full(30, 0.1)))
    old = 0.99 * rng.dirichlet(np.full(30, 0.3 if seed % 2 else 5)) + 0.01 / 30
    with pytest.warns(OddsmithWarning, match="estimated at 0"):
        found = shift.estimate_prevalence(np.eye(30)[y], old)
    assert found.value == pytest.approx(np.bincount(y, minlength=30) / 1000, abs=1e-6)


def emphatic_forecasts(rng, rows):
    """Overconfident forecasts in whole tenths, so that many are 0 or 1 and some of those are wrong."""
    y, p = miscalibrated(rng, rows, 0.6, 0)
    return y, p.round(1)


def test_zeros_and_ones_do_not_set_the_slope_and_are_moved_to_their_rate(tmp_path):
    rng = np.random.default_rng(0)
    y, p = emphatic_forecasts(rng, 8000)
    update = shift.recalibrate(y, p)
    inner = (p > 0) & (p < 1)
    line = sm.Logit(y[inner], sm.add_constant(odds.to_score(p[inner]))).fit(disp=False).params
    assert [update.intercept, update.slope] == pytest.approx(line, abs=0.005)
    assert update.adjust([0.0])[0] == pytest.approx(y[p == 0].mean(), abs=0.005)
    storage.write(tmp_path / "update.odds", update)
    adjusted = storage.read(tmp_path / "update.odds").adjust(p)
    assert update.adjust(np.column_stack([1 - p, p]))[:, 1] == pytest.approx(adjusted)
    assert np.mean((adjusted - y) ** 2) < np.mean((p - y) ** 2)
    with np.errstate(divide="ignore"):
        log_odds = np.log(p / (1 - p))
    for given in log_odds, np.clip(log_odds, -40, 40):
        assert odds.to_probability(shift.fit_update(given, y * 1).apply(given)) == pytest.approx(adjusted)


def test_counts_give_the_update_of_the_repeated_rows():
    y, p = emphatic_forecasts(np.random.default_rng(1), 3000)
    cells, counts = np.unique(np.column_stack([y, p]), axis=0, return_counts=True)
    counted = shift.recalibrate(cells[:, 0], cells[:, 1], counts=counts)
    assert counted.method == "slope"
    assert counted.adjust(p) == pytest.approx(shift.recalibrate(y, p).adjust(p))


def test_two_scores_cannot_tell_label_shift_from_a_new_case_mix():
    reference = [0.01] * 9000 + [0.1] * 1000
    with pytest.warns(OddsmithWarning, match="do not rule out a change of case mix"):
        found = shift.estimate_prevalence([0.01] * 8000 + [0.1] * 2000, 0.019, reference=reference)
    assert found.contradicted is False and found.value > 0.2
    assert found.mean_probability == pytest.approx(0.028) and "0.028" in repr(found)


@pytest.mark.parametrize("scale", [1, 30])  # the wider log odds are too extreme to pool
def test_a_refit_on_many_rows_is_that_of_a_logistic_regression(scale):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(size=30_000)
    y = (0.7 * log_odds - 0.5 > rng.logistic(size=30_000)) * 1
    rows = RowMetadata(y, groups=np.arange(30_000) // 3)
    update = fit_line(scale * log_odds, rows, "auto")
    exact = LogisticRegression(C=np.inf, tol=1e-8).fit(log_odds[:, None], y)
    assert scale * update.slope == pytest.approx(exact.coef_[0, 0], abs=2e-4)
    assert update.intercepts[1] == pytest.approx(exact.intercept_[0], abs=2e-4)
