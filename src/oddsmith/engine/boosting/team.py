"""How a team of threads grows one tree. Each thread runs the same code, on a shard of its own.

Every thread has its own grower and feeds it the same sums, so all reach the same tree with no leader.
They take two steps in turn, and wait for each other after each, without leaving compiled code:

1. Each thread partitions its own rows of a *batch* of nodes.
2. The threads form a *group* for each pair of new nodes. Each thread of a group builds and searches some
   panels of their histograms. If the nodes are large and the table narrow, a group divides the rows first.

A batch is the node to split next. Where there are more threads than panels, it also has other small nodes
of the queue. Their children then wait, already searched, until their turn comes, so the tree is the same.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oddsmith.core.arrays import Array, Float32s, Int32s, Int64s
from oddsmith.engine.boosting.shard import Shard
from oddsmith.engine.jit.decorators import helper
from oddsmith.engine.jit.threads import barrier_wait, make_barrier
from oddsmith.engine.trees import grow
from oddsmith.engine.trees.grow import NO_NODE, NO_SLOT, NOT_PARTITIONED, Grower
from oddsmith.engine.trees.histogram import accumulate, clear, combine
from oddsmith.engine.trees.layout import LANE, PANEL, TILE, get_feature_codes
from oddsmith.engine.trees.partition import get_node_rows, partition
from oddsmith.engine.trees.records import SPLIT
from oddsmith.engine.trees.split import search_panels, start_search

# For fewer rows, merging the threads' histograms would cost more than dividing the rows saves.
_LARGE_NODE_ROWS = 3000
_FEW_TILES_PER_THREAD = 4

# A group's work: to search node `first`, whose histogram is in `slot` or must be built there. If there is a
# `second`, it is the larger sibling. Its slot has their parent's histogram, from which the first's is taken.
_JOB = np.dtype([("first", "i8"), ("second", "i8"), ("slot", "i8"), ("is_built", "i8")])


class Team(NamedTuple):
    """What the threads share. Where an array's first axis is the thread, each writes only its own part."""

    n_threads: int
    n_groups: int  # at most
    barrier: Int64s
    histograms: Int64s  # one for each of the grower's slots, and a spare one for each group
    thread_histograms: Int64s  # (n_threads, size): of the thread's own rows, before they are merged
    node_ranges: Int64s  # (n_threads, n_nodes, 2), see `trees.partition`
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


def count_groups(shard: Shard, n_threads: int) -> int:
    """Enough to give each thread a panel. Sparse features are unpacked in the order of their splits."""
    n_panels = max(1, len(shard.layout.panel_starts) - 1)
    return 1 if shard.by_row.is_sparse else math.ceil(n_threads / n_panels)


def make_team(shard: Shard, grower: Grower, histograms: Int64s, n_threads: int, width: int) -> Team:
    """The last `n_threads` of `histograms` become the threads' own."""
    n_nodes = len(grower.nodes) + 4  # padded, to keep threads' writes apart
    return Team(
        n_threads,
        count_groups(shard, n_threads),
        make_barrier(),
        histograms[:-n_threads],
        histograms[-n_threads:],
        np.zeros((n_threads, n_nodes, 2), np.int64),
        np.zeros((n_threads, n_nodes), SPLIT),
        np.zeros((n_threads, width, grower.params.max_leaves), np.int64),
    )


def make_thread_state(rank: int, shard: Shard, grower: Grower, team: Team) -> ThreadState:
    outputs = np.zeros(len(shard.scores), np.int64)
    batch = np.zeros(team.n_groups, np.int64)
    return ThreadState(rank, shard, grower, outputs, batch, np.zeros(2 * team.n_groups, _JOB))


@helper
def count_rows(node_ranges: Int64s, node: int) -> int:
    """A node's rows, over all threads."""
    n_rows = 0
    for rank in range(len(node_ranges)):
        n_rows += node_ranges[rank, node, 1] - node_ranges[rank, node, 0]
    return n_rows


@helper
def grow_tree(thread: ThreadState, team: Team, splits: Int32s, gains: Float32s) -> None:
    """Grow a tree from the root that the grower has."""
    grower, jobs = thread.grower, thread.jobs
    index = n_jobs = 0
    is_split = False  # if not, the node is the root, or a child had too few rows, and so it is searched
    while True:
        if not is_split:
            n_jobs = _add_job(jobs, n_jobs, index, NO_NODE, grower, team.n_groups)
        for first_job in range(0, n_jobs, team.n_groups):
            _do_jobs(jobs[first_job : min(n_jobs, first_job + team.n_groups)], thread, team)
        if is_split:
            for child in grow.order_by_size(grower, grower.nodes[index].left):
                grow.push(grower, child)
        else:
            grow.push(grower, index)
        index = grow.pop(grower)
        if index == NO_NODE:
            return
        node = grower.nodes[index]
        n_jobs = _partition_batch(index, thread, team) if node.n_left == NOT_PARTITIONED else 0
        is_split = grow.split_node(grower, node, thread.shard.layout, splits, gains)


@helper
def _partition_batch(next_node: int, thread: ThreadState, team: Team) -> int:
    """Make the children of a node, and of those in its batch. List the jobs, and return their count."""
    rank, shard, grower, _, batch, jobs = thread
    params, state, nodes = grower.params, grower.state, grower.nodes
    n_later_splits = params.max_leaves - state.n_leaves - 1
    batch[0] = next_node
    n_nodes = 1
    # The queue's first nodes are about the best, and will most likely be split before the leaves run out.
    for place in range(min(state.n_queued, n_later_splits // 2)):
        if n_nodes == team.n_groups or nodes[next_node].n_rows > _LARGE_NODE_ROWS * team.n_threads:
            break
        node = nodes[grower.queue[place]]
        if node.n_left == NOT_PARTITIONED and node.n_rows <= _LARGE_NODE_ROWS * team.n_threads:
            batch[n_nodes] = grower.queue[place]
            n_nodes += 1

    for k in range(n_nodes):
        node = nodes[batch[k]]
        grow.reserve_children(grower, node)
        feature = shard.layout.lanes[LANE.feature, node.split.lane]
        codes = get_feature_codes(shard.by_feature, feature, state.n_leaves - 1, shard.start, shard.stop)
        ranges = team.node_ranges[rank]
        partition(shard.row_indices, ranges, batch[k], node.left, node.depth, node.split, codes)
    barrier_wait(team.barrier, team.n_threads)

    n_jobs = 0
    for k in range(n_nodes):
        node = nodes[batch[k]]
        if grow.make_children(grower, node, count_rows(team.node_ranges, node.left), shard.layout):
            smaller, larger = grow.order_by_size(grower, node.left)
            nodes[larger].slot = node.slot
            can_split = grow.can_split(nodes[smaller], params) or grow.can_split(nodes[larger], params)
            if can_split and n_later_splits > 0:
                if node.slot == NO_SLOT:  # with nothing to subtract from, both histograms are built
                    n_jobs = _add_job(jobs, n_jobs, larger, NO_NODE, grower, team.n_groups)
                    larger = NO_NODE
                n_jobs = _add_job(jobs, n_jobs, smaller, larger, grower, team.n_groups)
    return n_jobs


@helper
def _add_job(jobs: Array, n_jobs: int, first: int, second: int, grower: Grower, n_groups: int) -> int:
    job, node = jobs[n_jobs], grower.nodes[first]
    job.first = first
    job.second = second
    job.is_built = node.slot != NO_SLOT
    if not job.is_built:
        node.slot = grow.take_slot(grower)
    job.slot = len(grower.free_slots) + n_jobs % n_groups if node.slot == NO_SLOT else node.slot
    return n_jobs + 1


@helper
def _do_jobs(jobs: Array, thread: ThreadState, team: Team) -> None:
    """Do some jobs side by side, with a group of threads for each, and give their nodes the best splits."""
    rank, shard, grower, _, _, _ = thread
    n_threads, n_jobs = team.n_threads, len(jobs)
    own = ((rank + 1) * n_jobs - 1) // n_threads
    group = range(own * n_threads // n_jobs, (own + 1) * n_threads // n_jobs)
    n_rows = 0
    for k in range(n_jobs):
        n_rows = max(n_rows, 0 if jobs[k].is_built else grower.nodes[jobs[k].first].n_rows)
    is_narrow = len(shard.by_row.tiles) * n_jobs < _FEW_TILES_PER_THREAD * n_threads
    if n_threads > n_jobs and n_rows > _LARGE_NODE_ROWS and is_narrow and not shard.by_row.is_sparse:
        _build_by_rows(jobs[own], group, thread, team)
    _search(jobs[own], _get_share(len(shard.layout.panel_starts) - 1, rank, group), thread, team)
    barrier_wait(team.barrier, n_threads)
    for k in range(n_jobs):
        for index in jobs[k].first, jobs[k].second:
            if index != NO_NODE:
                for other in range(k * n_threads // n_jobs, (k + 1) * n_threads // n_jobs):
                    grow.update_best(grower.nodes[index], team.best_splits[other, index])


@helper
def _get_share(count: int, rank: int, group: range) -> range:
    """A thread's part of so many things that its group divides."""
    place, size = rank - group.start, group.stop - group.start
    return range(place * count // size, (place + 1) * count // size)


@helper
def _build_by_rows(job: Any, group: range, thread: ThreadState, team: Team) -> None:
    """Each thread of the group sums some shards' rows for all panels, and then merges some of the bins."""
    rank, layout = thread.rank, thread.shard.layout
    if not job.is_built:
        shards = _get_share(team.n_threads, rank, group)
        _build(
            team.thread_histograms[rank], job.first, shards, range(len(layout.panel_starts) - 1), thread, team
        )
    barrier_wait(team.barrier, team.n_threads)
    if not job.is_built:
        histogram = team.histograms[job.slot]
        bins = _get_share(len(histogram) // PANEL, rank, group)
        clear(histogram, PANEL * bins.start, PANEL * bins.stop)
        for other in group:
            combine(histogram, team.thread_histograms[other], 1, PANEL * bins.start, PANEL * bins.stop)
    barrier_wait(team.barrier, team.n_threads)
    job.is_built = True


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
    step = panels.stop if shard.by_row.is_sparse else TILE // PANEL  # a sparse row is read for all at once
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
