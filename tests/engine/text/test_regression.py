import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from oddsmith.engine.jit.threads import ThreadPool
from oddsmith.engine.text.regression import Regressions, SparseProduct


@pytest.mark.parametrize("n_classes", [2, 4])
def test_each_fit_reaches_the_optimum_that_scikit_learn_finds(n_classes):
    rng = np.random.default_rng(0)
    factors = [csr_array((rng.random(shape) < 0.15) * 1.0) for shape in [(301, 30), (30, 20)]]
    X = (factors[0] @ factors[1]).toarray()
    p = softmax(X @ rng.normal(size=(20, n_classes)), axis=1)
    labels = (p.cumsum(axis=1) < rng.random((301, 1))).sum(axis=1)
    weights = (rng.exponential(size=(301, 8)) * (rng.random((301, 8)) < 0.8)).astype(np.float32)
    weights[:, 0] = 0
    n_outputs = 1 if n_classes == 2 else n_classes
    variances = np.ones((n_outputs, 20, 8), np.float32) * np.linspace(0.1, 1, 8, dtype=np.float32)

    regressions = Regressions(
        SparseProduct(factors, ThreadPool(1)), labels, weights, np.zeros((n_outputs, 301, 8), np.float32)
    )
    regressions.improve(variances, 60)

    assert not regressions.coefficients[:, :, 0].any()
    for fit in 1, 7:
        peer = LogisticRegression(fit_intercept=False, tol=1e-8, max_iter=1000)
        peer.fit(X, labels, sample_weight=weights[:, fit] * variances[0, 0, fit])
        np.testing.assert_allclose(regressions.coefficients[:, :, fit], peer.coef_, atol=2e-3)


def test_a_step_from_a_tiny_prevalence_does_not_overshoot():
    """Half of the rows with the term are events, so its coefficient should undo the base score."""
    labels = np.arange(40) % 2
    base_scores = np.full((1, 40, 8), -9, np.float32)
    regressions = Regressions(
        SparseProduct([csr_array(np.ones((40, 1)))], ThreadPool(1)),
        labels,
        np.ones((40, 8), "f4"),
        base_scores,
    )
    regressions.improve(np.full((1, 1, 8), 1000, np.float32), 8)
    np.testing.assert_allclose(regressions.coefficients, 9, atol=0.05)
