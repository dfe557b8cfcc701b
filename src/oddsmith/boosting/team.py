"""Boosting rounds on one machine: each thread runs the same kernel on a shard of its own.

Every thread has a copy of the grower and feeds it the same sums, so all reach the same tree with no
leader. They meet two or three times a split, without leaving compiled code.
"""

from typing import Any, NamedTuple

from oddsmith.boosting.shard import GRADIENT_SIZES, Shard, apply_tree, choose_scale, measure, quantize
from oddsmith.inputs import Array
from oddsmith.runtime.chance import below, derive
from oddsmith.runtime.intrinsics import peek
from oddsmith.runtime.jit import helper, inline, slow_kernel
from oddsmith.runtime.threads import meet
from oddsmith.trees import forest, grow
from oddsmith.trees.forest import Packed
from oddsmith.trees.grow import NO_SLOT, Grower
from oddsmith.trees.histogram import accumulate, clear, combine
from oddsmith.trees.layout import FEATURE, Columns, Layout, Rows
from oddsmith.trees.partition import column_for, members_of, partition
from oddsmith.trees.split import quest_of, search, weigh_lanes

_NO_NODE = -1
_ROWS_TO_SHARE = 3000  # from here, a histogram for each thread is worth its merging


class Board(NamedTuple):
    """What the threads share. Arrays that start with the thread are written by that thread alone."""

    meeting: Array
    histograms: Array  # the grower's slots, two for nodes that get none, and then one a thread
    extents: Array  # (threads, nodes, 2): where each node's rows lie in `members`
    proposals: Array  # (threads, nodes) SPLIT
    totals: Array  # (threads, outputs, leaves) cells
    panels: Array  # the first panel that each thread searches


class Member(NamedTuple):
    """What one thread keeps to itself."""

    rank: int
    favours: Array  # see `weigh_lanes`
    outputs: Array  # the scores that the growing tree follows
    grown: Packed  # room for the trees of one call
    gains: Array


@slow_kernel("Oddsmith is compiling its engine for this machine. That takes some seconds, once.")
def boost(
    first_round: int,
    reports: Array,
    task: Any,
    shard: Shard,
    rows: Rows,
    columns: Columns,
    layout: Layout,
    grower: Grower,
    board: Board,
    me: Member,
) -> None:
    """Run a round for each line of `reports`, (rounds + 1, threads, entries), after the first.

    The first line is the report from before these rounds. If it is the only one, it is filled in.
    """
    threads, outputs = len(board.extents), len(shard.scores)
    trees_a_round = 1 if task.shared_trees else outputs
    for line in range(min(1, len(reports) - 1), len(reports)):
        round_key = derive(task.seed, first_round + line)
        for output in range(trees_a_round if line else 0):
            followed = me.outputs[: _choose_outputs(me.outputs, output, task.shared_trees, round_key)]
            scale, sure = choose_scale(task, _gradient_sizes(reports[line - 1], followed))
            sums, count = quantize(shard, task, followed, scale, sure, round_key, True)
            _plant(shard, grower, board, me.rank, sums, count, scale, derive(round_key, outputs + output))
            index = (line - 1) * trees_a_round + output
            tree = me.grown.trees[index]
            splits, gains = me.grown.splits[tree[forest.FIRST_SPLIT] :], me.gains[tree[forest.FIRST_SPLIT] :]
            _grow(splits, gains, shard, rows, columns, layout, grower, board, me.rank, me.favours)
            tree[forest.SPLITS], values = grower.tally.leaves - 1, me.grown.values[tree[forest.FIRST_VALUE] :]
            if task.shared_trees:
                _set_class_values(values, reports[line - 1], task, shard, grower, board, me, round_key)
            else:
                grow.set_values(grower, values)
            apply_tree(shard, columns, me.grown, index)
        measure(shard, task.loss, reports[line, me.rank])
        meet(board.meeting, threads)


@helper
def _choose_outputs(outputs: Array, output: int, shared: bool, key: Any) -> int:
    """One score, or for a shared tree a random half of the classes, which it tells from the other half."""
    if not shared:
        outputs[0] = output
        return 1
    count, wanted = 0, len(outputs) // 2
    for k in range(len(outputs)):
        outputs[count] = k
        count += below(derive(key, 2 * len(outputs) + k), len(outputs) - k) < wanted - count
    return count


@helper
def _gradient_sizes(reports: Array, outputs: Array) -> int:
    sizes = 0
    for thread in range(len(reports)):
        for output in outputs:
            sizes += reports[thread, GRADIENT_SIZES + output]
    return sizes


@helper
def _plant(
    shard: Shard, grower: Grower, board: Board, rank: int, sums: int, count: int, scale: float, key: Any
) -> None:
    threads = len(board.extents)
    board.totals[rank, 0, 0] = sums
    board.extents[rank, 0, 0], board.extents[rank, 0, 1] = shard.start, shard.start + count
    meet(board.meeting, threads)
    grow.plant(grower, _total(board.totals, 0, 0), _rows_in(board.extents, 0), scale, key)


@helper
def _total(totals: Array, output: int, leaf: int) -> int:
    sums = 0
    for thread in range(len(totals)):
        sums += totals[thread, output, leaf]
    return sums


@helper
def _rows_in(extents: Array, node: int) -> int:
    rows = 0
    for thread in range(len(extents)):
        rows += extents[thread, node, 1] - extents[thread, node, 0]
    return rows


@helper
def _grow(
    splits: Array,
    gains: Array,
    shard: Shard,
    rows: Rows,
    columns: Columns,
    layout: Layout,
    grower: Grower,
    board: Board,
    rank: int,
    favours: Array,
) -> None:
    nodes, tally, rules = grower.nodes, grower.tally, grower.rules
    built, sibling = 0, _NO_NODE
    while True:
        _examine(built, sibling, shard.members, shard.cells, rows, layout, grower, board, rank, favours)
        index = grow.next_node(grower)
        if index < 0:
            return
        node, child = nodes[index], tally.nodes
        feature = layout.lanes[FEATURE, node.split.lane]
        codes = column_for(columns, feature, tally.leaves - 1, shard.start, shard.stop)
        partition(shard.members, board.extents[rank], index, child, node.depth, node.split, codes)
        meet(board.meeting, len(board.extents))
        if grow.branch(grower, index, _rows_in(board.extents, child), layout):
            grow.commit(grower, index, layout, splits, gains)
            if tally.leaves == rules.max_leaves:
                return
            built = child + (nodes[child].rows > nodes[child + 1].rows)
            sibling = 2 * child + 1 - built
            nodes[sibling].slot = node.slot
        else:
            built, sibling = index, _NO_NODE


@helper
def _examine(
    first: int,
    second: int,
    members: Array,
    cells: Array,
    rows: Rows,
    layout: Layout,
    grower: Grower,
    board: Board,
    rank: int,
    favours: Array,
) -> None:
    """Find and offer the best splits of one node, or of two siblings, the smaller first.

    A first node that has a slot has its histogram there already; a second one has its parent's.
    """
    nodes, rules, threads = grower.nodes, grower.rules, len(board.extents)
    count = 1 if second == _NO_NODE else 2
    wanted = count == 1 or grow.may_split(nodes[first], rules) or grow.may_split(nodes[second], rules)
    for side in range(count if wanted else 0):
        index = second if side else first
        node, proposal = nodes[index], board.proposals[rank, index]
        from_rows = node.slot == NO_SLOT
        if from_rows:
            node.slot = grow.take_slot(grower)
        histogram = _histogram_of(node, side, grower, board.histograms)
        sibling = _histogram_of(nodes[first], 0, grower, board.histograms)
        # Threads share a large node by rows and merge; a small or wide one they share by panels.
        by_rows = from_rows and threads > 1 and not rows.sparse and node.rows > _ROWS_TO_SHARE
        by_rows = by_rows and len(rows.tiles) < 4 * threads
        if by_rows:
            own, mine = (
                board.histograms[rank - threads],
                members_of(members, board.extents[rank], index, node.depth),
            )
            clear(own, 0, len(own))
            accumulate(own, rows, layout, mine, cells, 0, board.panels[threads])
            meet(board.meeting, threads)
        splittable, proposal.gain = grow.may_split(node, rules), 0
        if splittable:
            weigh_lanes(favours, node, layout, rules)
        quest = quest_of(node, rules, grower.tally.scale)
        panel, last = board.panels[rank], board.panels[rank + 1]
        while panel < last:  # a tile at a time, so that it is searched while still in cache
            stop = last if rows.sparse else min(last, panel // 2 * 2 + 2)
            low, high = layout.panel_start[panel], layout.panel_start[stop]
            if from_rows:
                clear(histogram, low, high)
            for thread in range(threads if from_rows else side):
                if from_rows and not by_rows:
                    theirs = members_of(members, board.extents[thread], index, node.depth)
                    accumulate(histogram, rows, layout, theirs, cells, panel, stop)
                else:
                    other = board.histograms[thread - threads] if by_rows else sibling
                    combine(histogram, other, 1 if by_rows else -1, low, high)
            for searched in range(panel, stop if splittable else panel):
                search(proposal, quest, histogram, favours, layout, searched)
            panel = stop
        if by_rows or side == count - 1:
            meet(board.meeting, threads)
    for side in range(count):
        index = second if side else first
        for thread in range(threads if wanted else 0):
            grow.adopt(nodes[index], board.proposals[thread, index])
        grow.offer(grower, index)


@inline
def _histogram_of(node: Any, side: int, grower: Grower, histograms: Array) -> Array:
    return histograms[len(grower.free_slots) + side if node.slot == NO_SLOT else node.slot]


@helper
def _set_class_values(
    values: Array, reports: Array, task: Any, shard: Shard, grower: Grower, board: Board, me: Member, key: Any
) -> None:
    """Give each leaf of a shared tree a step for every class."""
    leaves, outputs = grower.tally.leaves, len(shard.scores)
    for output in range(outputs):
        me.outputs[0] = output
        scale, sure = choose_scale(task, _gradient_sizes(reports, me.outputs[:1]))
        quantize(shard, task, me.outputs[:1], scale, sure, key, False)
        for leaf in range(leaves):
            index, sums = grower.leaf_nodes[leaf], 0
            for row in members_of(shard.members, board.extents[me.rank], index, grower.nodes[index].depth):
                sums += peek(shard.cells, row)
            board.totals[me.rank, output, leaf] = sums
        meet(board.meeting, len(board.extents))
        for leaf in range(leaves):
            values[output * leaves + leaf] = grow.step(
                _total(board.totals, output, leaf), grower.rules, scale
            )
