"""How a team of threads grows one tree. Each thread runs the same code, on a shard of its own.

Every thread has its own grower and feeds it the same sums, so all reach the same tree with no leader.
They take two steps in turn, and wait for each other after each, without leaving compiled code:

1. Each thread partitions its own rows of a *batch* of nodes.
2. Each thread builds and searches some panels of the new nodes' histograms. It keeps the same panels, which
   therefore stay in its cache. Where threads outnumber panels, they form *groups* that take different nodes.
   If a node is large and the table narrow, all threads divide its rows to build its histogram.

A batch is the node to split next, and a small node from the queue for each further group. Their children are
searched ahead of their turn, but they are split in turn, so the tree is the same.
"""

from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Int32s, Int64s
from oddsmith.engine.boosting.shard import Shard, weigh_node
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.threads import barrier_wait, make_barrier
from oddsmith.engine.trees import grow, weight_limits
from oddsmith.engine.trees.grow import NO_NODE, NO_SLOT, NOT_PARTITIONED, Grower
from oddsmith.engine.trees.histogram import accumulate, clear, combine
from oddsmith.engine.trees.layout import LANE, PANEL, Layout, get_feature_codes
from oddsmith.engine.trees.partition import get_node_rows, partition
from oddsmith.engine.trees.records import SPLIT, WeightLimits
from oddsmith.engine.trees.split import search_panels, start_search

N_SPARE_SLOTS = 2  # for two siblings that find no slot free
# For fewer rows, merging the threads' histograms would cost more than dividing the rows saves.
_LARGE_NODE_ROWS = 3000
_FEW_PANELS = 8  # for each thread
_SMALL_ROWS_PER_THREAD = 10_000  # of a node that may join a batch

# A job is to search node `first`, whose histogram is in `slot` or must be built there. If there is a
# `second`, it is the larger sibling. Its slot has their parent's histogram, from which the first's is taken.
_JOB = np.dtype([("first", "i8"), ("second", "i8"), ("slot", "i8"), ("is_built", "i8")])


class Team(NamedTuple):
    """What the threads share. Where an array's first axis is the thread, each writes only its own part."""

    n_threads: int
    barrier: Int64s
    histograms: Int64s  # one for each of the grower's slots, and then the spare ones
    roots: Int64s  # the histogram of each output's root, if `boosting.roots` has built them
    thread_histograms: Int64s  # (n_threads, size): of the thread's own rows, before they are merged
    node_ranges: Int64s  # (n_threads, n_nodes, 2), see `trees.partition`
    node_weights: Int64s  # (n_threads, n_nodes): of the root and of left children, for `WeightLimits`
    best_splits: Array  # (n_threads, n_nodes) SPLIT records: the best within the thread's panels
    leaf_sums: Int64s  # (n_threads, width, n_leaves) of `grad_hess`


class ThreadState(NamedTuple):
    """What one thread keeps to itself. The arrays are scratch."""

    rank: int  # its number, from 0
    shard: Shard
    grower: Grower
    outputs: Int64s  # for `plan_tree`
    batch: Int64s
    jobs: Array  # _JOB records


def make_team(grower: Grower, histograms: Int64s, roots: Int64s, n_threads: int, width: int) -> Team:
    """The last `n_threads` of `histograms` become the threads' own."""
    n_nodes = len(grower.nodes) + 4  # padded, to keep threads' writes apart
    return Team(
        n_threads,
        make_barrier(),
        histograms[:-n_threads],
        roots,
        histograms[-n_threads:],
        np.zeros((n_threads, n_nodes, 2), np.int64),
        np.zeros((n_threads, n_nodes), np.int64),
        np.zeros((n_threads, n_nodes), SPLIT),
        np.zeros((n_threads, width, grower.params.max_leaves), np.int64),
    )


def make_thread_state(rank: int, shard: Shard, grower: Grower, team: Team) -> ThreadState:
    outputs = np.zeros(len(shard.scores), np.int64)
    # Sparse features must be unpacked in the order of their splits.
    batch = np.zeros(1 if shard.by_row.is_sparse else _count_groups(team.n_threads, shard.layout), np.int64)
    return ThreadState(rank, shard, grower, outputs, batch, np.zeros(len(batch) + 1, _JOB))


@helper
def _count_groups(n_threads: int, layout: Layout) -> int:
    """The most groups in which each panel has a thread."""
    return max(1, n_threads // max(1, len(layout.panel_starts) - 1))


@helper
def count_rows(node_ranges: Int64s, node: int) -> int:
    """A node's rows, over all threads."""
    n_rows = 0
    for rank in range(len(node_ranges)):
        n_rows += node_ranges[rank, node, 1] - node_ranges[rank, node, 0]
    return n_rows


@helper
def sum_weights(node_weights: Int64s, node: int) -> int:
    weight = 0
    for rank in range(len(node_weights)):
        weight += node_weights[rank, node]
    return weight


@helper
def grow_tree(
    thread: ThreadState, team: Team, output: int, splits: Int32s, gains: Float32s, limits: WeightLimits | None
) -> None:
    """Grow a tree from the root that the grower has."""
    grower, jobs = thread.grower, thread.jobs
    if len(team.roots):
        slot = grower.nodes[0].slot = grow.take_slot(grower)
        _merge(team.histograms[slot], team.roots[output : output + 1], thread.rank, team)
    index = n_jobs = 0
    is_split = False  # if not, the node is the root, or a limit refused its split, and so it is searched
    while True:
        if not is_split:
            n_jobs = _add_job(jobs, n_jobs, index, NO_NODE, grower)
        if n_jobs:
            _do_jobs(jobs[:n_jobs], thread, team)
        if is_split:
            for child in grow.order_by_size(grower, grower.nodes[index].left):
                grow.push(grower, child)
        else:
            grow.push(grower, index)
        index = grow.pop(grower)
        if index == NO_NODE:
            return
        node = grower.nodes[index]
        n_jobs = _partition_batch(index, thread, team, limits) if node.n_left == NOT_PARTITIONED else 0
        is_split = grow.split_node(grower, node, thread.shard.layout, splits, gains)


@helper
def _partition_batch(next_node: int, thread: ThreadState, team: Team, limits: WeightLimits | None) -> int:
    """Make the children of a node, and of those in its batch. List the jobs, and return their count."""
    rank, shard, grower, _, batch, jobs = thread
    params, state, nodes = grower.params, grower.state, grower.nodes
    n_later_splits = params.max_leaves - state.n_leaves - 1
    batch[0] = next_node
    n_nodes = 1
    # The queue's first nodes are about the best, and will most likely be split before the leaves run out.
    # They must not need the spare slots.
    for place in range(min(state.n_queued, n_later_splits // 2)):
        if n_nodes == len(batch) or n_nodes + N_SPARE_SLOTS > state.n_free:
            break
        node = nodes[grower.queue[place]]
        is_small = node.n_rows <= _SMALL_ROWS_PER_THREAD * team.n_threads
        if is_small and node.n_left == NOT_PARTITIONED and node.slot != NO_SLOT:
            batch[n_nodes] = grower.queue[place]
            n_nodes += 1

    for k in range(n_nodes):
        node = nodes[batch[k]]
        grow.reserve_children(grower, node)
        feature = shard.layout.lanes[LANE.feature, node.split.lane]
        codes = get_feature_codes(shard.by_feature, feature, state.n_leaves - 1, shard.start, shard.stop)
        ranges = team.node_ranges[rank]
        partition(shard.row_indices, ranges, batch[k], node.left, node.depth, node.split, codes)
        if limits is not None:
            weight = weigh_node(shard.weights, shard.row_indices, ranges, node.left, node.depth + 1)
            team.node_weights[rank, node.left] = weight
    barrier_wait(team.barrier, team.n_threads)

    n_jobs = 0
    for k in range(n_nodes):
        node = nodes[batch[k]]
        n_left = count_rows(team.node_ranges, node.left)
        if limits is None:
            is_accepted = grow.make_children(grower, node, n_left, shard.layout)
        else:
            weight = sum_weights(team.node_weights, node.left)
            is_accepted = weight_limits.make_children(grower, node, n_left, weight, shard.layout, limits)
        if is_accepted:
            smaller, larger = grow.order_by_size(grower, node.left)
            nodes[larger].slot = node.slot
            can_split = grow.can_split(nodes[smaller], params) or grow.can_split(nodes[larger], params)
            if can_split and n_later_splits > 0:
                if node.slot == NO_SLOT:  # with nothing to subtract from, both histograms are built
                    n_jobs = _add_job(jobs, n_jobs, larger, NO_NODE, grower)
                    larger = NO_NODE
                n_jobs = _add_job(jobs, n_jobs, smaller, larger, grower)
    return n_jobs


@helper
def _add_job(jobs: Array, n_jobs: int, first: int, second: int, grower: Grower) -> int:
    job, node = jobs[n_jobs], grower.nodes[first]
    job.first = first
    job.second = second
    job.is_built = node.slot != NO_SLOT
    if not job.is_built:
        node.slot = grow.take_slot(grower)
    job.slot = len(grower.free_slots) + n_jobs % N_SPARE_SLOTS if node.slot == NO_SLOT else node.slot
    return n_jobs + 1


@helper
def _do_jobs(jobs: Array, thread: ThreadState, team: Team) -> None:
    """Give the jobs' nodes their best splits. The jobs are dealt to the groups in turn."""
    rank, shard, grower, _, _, _ = thread
    n_threads, n_panels = team.n_threads, len(shard.layout.panel_starts) - 1
    n_groups = min(len(jobs), _count_groups(n_threads, shard.layout))
    if n_threads > 1 and not shard.by_row.is_sparse and n_panels < _FEW_PANELS * n_threads:
        for k in range(len(jobs)):
            # These jobs run one after another, so they must be larger where the others run side by side.
            if not jobs[k].is_built and grower.nodes[jobs[k].first].n_rows > _LARGE_NODE_ROWS * n_groups:
                _build_by_rows(jobs[k], thread, team)
    group = rank % n_groups
    place, size = rank // n_groups, len(range(group, n_threads, n_groups))
    for k in range(group, len(jobs), n_groups):
        _search(jobs[k], range(place * n_panels // size, (place + 1) * n_panels // size), thread, team)
    barrier_wait(team.barrier, n_threads)
    for k in range(len(jobs)):
        for index in jobs[k].first, jobs[k].second:
            if index != NO_NODE:
                for other in range(k % n_groups, n_threads, n_groups):
                    grow.update_best(grower.nodes[index], team.best_splits[other, index])


@helper
def _build_by_rows(job: Any, thread: ThreadState, team: Team) -> None:
    """Each thread sums its own rows for all panels, and then their sums are merged."""
    rank = thread.rank
    all_panels = range(len(thread.shard.layout.panel_starts) - 1)
    _build(team.thread_histograms[rank], job.first, range(rank, rank + 1), all_panels, thread, team)
    barrier_wait(team.barrier, team.n_threads)
    _merge(team.histograms[job.slot], team.thread_histograms, rank, team)
    job.is_built = True


@helper
def _merge(histogram: Int64s, parts: Int64s, rank: int, team: Team) -> None:
    """Make a histogram the sum of some others. Each thread adds up an equal share of the bins."""
    start = len(histogram) // PANEL * rank // team.n_threads * PANEL
    stop = len(histogram) // PANEL * (rank + 1) // team.n_threads * PANEL
    clear(histogram, start, stop)
    for k in range(len(parts)):
        combine(histogram, parts[k], 1, start, stop)
    barrier_wait(team.barrier, team.n_threads)


@helper
def _build(
    histogram: Int64s, node: int, shards: range, panels: range, thread: ThreadState, team: Team
) -> None:
    """Fill some panels of a node's histogram, from the rows of some threads' shards."""
    shard, depth = thread.shard, thread.grower.nodes[node].depth
    clear(histogram, shard.layout.panel_starts[panels.start], shard.layout.panel_starts[panels.stop])
    for other in shards:
        rows = get_node_rows(shard.row_indices, team.node_ranges[other], node, depth)
        accumulate(histogram, shard.by_row, shard.layout, rows, shard.grad_hess, panels)


@helper
def _search(job: Any, panels: range, thread: ThreadState, team: Team) -> None:
    """Find the best splits of a job's nodes within some panels, finishing each tile while it is in cache."""
    rank, shard, grower, _, _, _ = thread
    layout = shard.layout
    indices = job.first, job.second
    n_nodes = 1 if job.second == NO_NODE else 2
    for k in range(n_nodes):
        best = team.best_splits[rank, indices[k]]
        start_search(best, grower.nodes[indices[k]], grower.lane_weights[k], grower.params, layout)
    # A sparse row is read for all panels at once.
    step = panels.stop if shard.by_row.is_sparse else (shard.by_row.tiles.shape[2] + PANEL - 1) // PANEL
    start = panels.start
    while start < panels.stop:
        part = range(start, min(panels.stop, (start // step + 1) * step))
        if not job.is_built:
            _build(team.histograms[job.slot], job.first, range(team.n_threads), part, thread, team)
        for k in range(n_nodes):
            node = grower.nodes[indices[k]]
            histogram = team.histograms[node.slot if k else job.slot]
            if k:
                starts = layout.panel_starts
                combine(histogram, team.histograms[job.slot], -1, starts[part.start], starts[part.stop])
            best = team.best_splits[rank, indices[k]]
            search_panels(best, node, histogram, grower.lane_weights[k], grower, layout, part)
        start = part.stop
