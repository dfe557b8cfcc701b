"""The engine's arithmetic written out plainly, in floats and loops, and random data to try it on."""

from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse
from scipy.special import expit, log_softmax

from oddsmith.engine.bins.codes import BLOCK_ROWS, UNSEEN, SparseCodes, allocate_codes
from oddsmith.engine.boosting.fold_data import FoldData
from oddsmith.engine.boosting.losses import EXPONENTIAL, SOFTMAX
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.memory import round_up
from oddsmith.engine.trees.arrays import Trees
from oddsmith.engine.trees.layout import EVERY_SET, LANE, PANEL, FeatureInfo

# Lets a test call helpers. Only the kernels in the package's own files are cached.
uncached_kernel = kernel


@dataclass(frozen=True)
class RandomData:
    codes: np.ndarray  # (n_features, n_rows)
    engine_codes: object  # the same, padded or sparse
    features: FeatureInfo
    labels: np.ndarray
    weights: np.ndarray
    is_validation: np.ndarray
    base_scores: np.ndarray

    @property
    def training_weights(self):
        return np.where(self.is_validation, 0, self.weights)

    @property
    def validation_weights(self):
        return np.where(self.is_validation, self.weights, 0)

    def for_engine(self):
        return FoldData.from_rows(
            self.engine_codes, self.labels, self.weights, self.is_validation, self.base_scores
        )


def random_data(n_rows, n_features, n_outputs=1, seed=0, is_sparse=False):
    """Every third feature is a category, and half of the others have missing values."""
    rng = np.random.default_rng(seed)
    feature = np.arange(n_features)
    ordered = feature % 3 != 2
    n_bins = np.where(ordered, rng.choice([3, 17, 60, 255], n_features), 8)
    common_codes = rng.integers(1, n_bins)
    codes = rng.integers(np.where(ordered, feature % 2, 1), n_bins, (n_rows, n_features))
    codes = np.where(rng.random(codes.shape) < 0.4, common_codes, codes).T.astype(np.uint8)
    effects = rng.normal(size=(max(2, n_outputs), n_features, 256)).cumsum(axis=2) / np.sqrt(n_bins)[:, None]
    logits = effects[:, feature[:, None], codes].sum(axis=1)
    logits -= logits.mean(axis=1, keepdims=True)
    labels = (logits / logits.std() + rng.gumbel(size=logits.shape)).argmax(axis=0).astype(np.int32)
    weights = rng.uniform(0.2, 2, n_rows)
    role = rng.choice(["training", "validation", "left out"], n_rows, p=[0.8, 0.15, 0.05])
    return RandomData(
        codes,
        _as_sparse(codes, common_codes) if is_sparse else pad_codes(codes),
        FeatureInfo(n_bins, ordered, np.zeros(n_features, int), np.full(n_features, EVERY_SET)),
        labels,
        np.where(role == "left out", 0, weights).astype(np.float32),
        role == "validation",
        rng.integers(-150, 150, (n_outputs, n_rows)) / 256,
    )


def pad_codes(codes):
    padded = allocate_codes(*codes.shape)
    padded[:, : codes.shape[1]] = codes
    return padded


def _as_sparse(codes, zero_codes):
    feature, row = np.nonzero(codes != zero_codes[:, None])
    shape = round_up(codes.shape[1], BLOCK_ROWS), len(codes)
    entries = sparse.csc_array((codes[feature, row], (row, feature)), shape)
    return SparseCodes(entries, zero_codes.astype(np.uint8))


def derivatives(loss, scores, labels):
    """Each row's loss, and its gradients and hessians by the (n_outputs, n_rows) scores."""
    is_event = labels == (np.arange(len(scores))[:, None] if len(scores) > 1 else np.ones((1, 1)))
    if loss == SOFTMAX:
        log_p = log_softmax(scores, axis=0)
        p = np.exp(log_p)
        return -(log_p * is_event).sum(axis=0), p - is_event, p * (1 - p)
    sign = np.where(is_event, -1, 1)
    if loss == EXPONENTIAL:
        losses = np.exp(sign * scores / 2)
        return losses.sum(axis=0), sign * losses / 2, losses / 4
    losses = np.logaddexp(0, sign * scores)
    return losses.sum(axis=0), sign * expit(sign * scores), expit(scores) * expit(-scores)


def random_grad_hess(n_rows, rng):
    """Integer gradients and hessians, and the two packed together."""
    gradients = rng.integers(-(10**6), 10**6, n_rows)
    hessians = rng.integers(1, 10**6, n_rows)
    return gradients, hessians, (gradients << 32) + hessians


def build_histogram(layout, codes, rows, grad_hess):
    histogram = np.zeros(layout.panel_starts[-1], np.int64)
    for feature, offset in layout.lanes[[LANE.feature, LANE.offset], : layout.n_features].T:
        np.add.at(histogram, offset + PANEL * codes[feature, rows].astype(int), grad_hess[rows])
    return histogram


def find_best_split(codes, features, gradients, hessians, l2):
    """The greatest gain of any split that the features allow, and which rows go left."""
    best = 0, None
    unsplit = gradients.sum() ** 2 / (hessians.sum() + l2)
    for own_codes, ordered, direction in zip(codes, features.ordered, features.direction, strict=True):
        distinct = np.unique(own_codes)[:, None]
        below = own_codes <= distinct
        lefts = np.vstack([below, below & (own_codes > 0)]) if ordered else own_codes == distinct
        lefts = lefts[lefts.any(axis=1) & ~lefts.all(axis=1)]
        g_left, h_left = lefts @ gradients, lefts @ hessians + l2
        g_right, h_right = ~lefts @ gradients, ~lefts @ hessians + l2
        gains = g_left**2 / h_left + g_right**2 / h_right - unsplit
        gains[direction * (g_left / h_left - g_right / h_right) < 0] = 0
        if gains.max(initial=0) > best[0]:
            best = gains.max(), lefts[gains.argmax()]
    return best


def grow_leaves(codes, features, gradients, hessians, params):
    """The rows of each leaf, always splitting the leaf that gains most."""

    def make_leaf(rows, depth):
        if depth == params.max_depth:
            return 0, None, rows, depth
        gain, left = find_best_split(codes[:, rows], features, gradients[rows], hessians[rows], params.l2)
        return gain, left, rows, depth

    leaves = [make_leaf(np.arange(len(gradients)), 0)]
    while len(leaves) != params.max_leaves:
        leaves.sort(key=lambda leaf: leaf[0])
        _, left, rows, depth = leaves[-1]
        if left is None:
            break
        leaves[-1:] = make_leaf(rows[left], depth + 1), make_leaf(rows[~left], depth + 1)
    return [rows for _, _, rows, _ in leaves]


def compute_step(gradient, hessian, params):
    newton = abs(gradient) / (hessian + params.l2)
    coupling = 2 if params.loss == SOFTMAX else 1
    return -np.sign(gradient) * min(params.learning_rate * newton, np.log1p(2 * newton / coupling) / coupling)


def boost(data, params, n_rounds):
    """The (n_outputs, n_training_rows) scores after some rounds."""
    train = data.training_weights > 0
    weights = data.weights[train]
    scores = data.base_scores[:, train]
    for _ in range(n_rounds):
        _, first, second = derivatives(params.loss, scores, data.labels[train])
        for own_scores, gradients, hessians in zip(scores, first * weights, second * weights, strict=True):
            for rows in grow_leaves(data.codes[:, train], data.features, gradients, hessians, params):
                own_scores[rows] += compute_step(gradients[rows].sum(), hessians[rows].sum(), params)
    return scores


@dataclass
class Node:
    leaf: int
    number: int | None = None  # of its split, among those of all trees
    split: tuple[int, int, int] = ()
    children: tuple["Node", ...] = ()


def random_trees(sizes, n_features, width, n_outputs, seed=0):
    """Trees with these counts of splits, as a `Trees` and each as (root, first output, values by leaf)."""
    rng = np.random.default_rng(seed)
    numbers = count()
    splits = []
    trees = []
    for size in sizes:
        root = Node(0)
        leaves = [root]
        split_nodes = []
        for new_leaf in range(1, size + 1):
            node = leaves[rng.integers(new_leaf)]
            low = rng.integers(2)
            node.number = next(numbers)
            node.split = rng.integers(n_features), low, rng.integers(255 - low)
            node.children = Node(node.leaf), Node(new_leaf)
            leaves[node.leaf] = node.children[0]
            leaves.append(node.children[1])
            split_nodes.append(node)
        for node in split_nodes:
            links = [child.number - root.number if child.children else ~child.leaf for child in node.children]
            splits.append([*node.split, node.leaf, *links])
        output = rng.integers(n_outputs - width + 1)
        trees.append((root, output, rng.normal(size=(width, size + 1)).astype("f4")))
    table = np.int32([(size, output, width) for size, (_, output, _) in zip(sizes, trees, strict=True)])
    values = np.concatenate([values.ravel() for _, _, values in trees])
    return Trees(table, np.int32(splits).reshape(-1, 6), np.ones(len(splits), "f4"), values), trees


def walk(node, codes, left_fractions, weights):
    """This node and each under it, with how much of each row's weight arrives there."""
    yield node, weights
    if node.children:
        feature, low, span = node.split
        left = ((low <= codes[feature]) & (codes[feature] <= low + span)).astype(float)
        left[codes[feature] == UNSEEN] = left_fractions[node.number]
        for child, fraction in zip(node.children, (left, 1 - left), strict=True):
            yield from walk(child, codes, left_fractions, weights * fraction)


def score(trees, codes, left_fractions, n_outputs):
    scores = np.zeros((n_outputs, codes.shape[1]))
    for root, output, values in trees:
        for node, weights in walk(root, codes, left_fractions, np.ones(codes.shape[1])):
            if not node.children:
                scores[output : output + len(values)] += values[:, [node.leaf]] * weights
    return scores
