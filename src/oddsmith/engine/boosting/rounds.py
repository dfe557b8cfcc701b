"""Boosting rounds on one machine: each thread of a `team` runs the same kernel on a shard of its own."""

from oddsmith.core.arrays import Float32s, Int64s
from oddsmith.engine.boosting import shard as shards
from oddsmith.engine.boosting.params import RoundParams
from oddsmith.engine.boosting.team import Team, ThreadState, count_rows, grow_tree, sum_weights
from oddsmith.engine.jit.decorators import helper, slow_kernel
from oddsmith.engine.jit.random import hash_key
from oddsmith.engine.jit.threads import barrier_wait
from oddsmith.engine.trees import grow, weight_limits
from oddsmith.engine.trees.arrays import N_SPLITS, PackedTrees, get_tree
from oddsmith.engine.trees.pruning import prune
from oddsmith.engine.trees.records import WeightLimits


@slow_kernel("Oddsmith is compiling its engine for this machine. That takes some seconds, once.")
def boost(
    first_round: int,
    n_all_rows: int,
    shard_sums: Int64s,
    params: RoundParams,
    limits: WeightLimits | None,
    team: Team,
    thread: ThreadState,
    packed: PackedTrees,
    gains: Float32s,
) -> None:
    """Run some rounds, and write their trees into `packed` and `gains`.

    `shard_sums` is (n_rounds + 1, n_threads, n_entries). The first is from before these rounds, and
    the others are filled in after each. The shard's gradients must be up to date, and are so afterwards.
    """
    rank, shard, grower, outputs, _, _ = thread
    n_trees_per_round = 1 if params.shared_trees else len(shard.scores)
    for n_done in range(len(shard_sums) - 1):
        this_round = shards.Round(params, shard_sums[n_done], hash_key(params.seed, first_round + n_done))
        for output in range(n_trees_per_round):
            # Sample the rows, and make them the root.
            n_chosen, scale, key = shards.plan_tree(this_round, output, outputs)
            grad_hess, n_rows = shards.quantize(shard, this_round, outputs[:n_chosen], True)
            team.leaf_sums[rank, 0, 0] = grad_hess
            team.node_ranges[rank, 0, 0] = shard.start
            team.node_ranges[rank, 0, 1] = shard.start + n_rows
            if limits is not None:
                ranges = team.node_ranges[rank]
                team.node_weights[rank, 0] = shards.weigh_node(shard.weights, shard.row_indices, ranges, 0, 0)
            barrier_wait(team.barrier, team.n_threads)
            grad_hess = _sum_over_threads(team.leaf_sums, 0, 0)
            grow.init_root(grower, grad_hess, count_rows(team.node_ranges, 0), scale, key)
            if limits is not None:
                weight_limits.set_weight(grower, 0, float(sum_weights(team.node_weights, 0)), limits)

            # Grow the tree, give its leaves their values, and add those to the scores.
            index = n_done * n_trees_per_round + output
            tree = get_tree(packed, index)
            tree_gains = gains[tree.first_split :]
            grow_tree(thread, team, output, packed.splits[tree.first_split :], tree_gains, limits)
            if limits is not None and limits.ccp_alpha > 0:
                prune(grower, tree_gains, limits.ccp_alpha)
            packed.trees[index, N_SPLITS] = grower.state.n_leaves - 1
            values = packed.values[tree.first_value :]
            if params.shared_trees:
                _set_class_values(values, this_round, thread, team)
            else:
                grow.set_leaf_values(grower, values)
            if grower.nodes[0].n_rows == n_all_rows and not params.shared_trees:
                shards.add_to_leaves(shard, output, grower, team.node_ranges[rank], values)
            else:
                shards.apply_new_tree(shard, packed, index)
        shards.update_and_sum(shard, params, first_round + n_done, shard_sums[n_done + 1, rank])
        barrier_wait(team.barrier, team.n_threads)


@helper
def _set_class_values(values: Float32s, this_round: shards.Round, thread: ThreadState, team: Team) -> None:
    """Give each leaf of a shared tree a step for every class, from that class's own gradients."""
    rank, shard, grower, outputs, _, _ = thread
    n_leaves = grower.state.n_leaves
    node_ranges = team.node_ranges[rank]
    for output in range(len(shard.scores)):
        outputs[0] = output
        shards.quantize(shard, this_round, outputs[:1], False)
        for leaf in range(n_leaves):
            index = grower.leaf_nodes[leaf]
            depth = grower.nodes[index].depth
            total = shards.sum_node(shard.grad_hess, shard.row_indices, node_ranges, index, depth)
            team.leaf_sums[rank, output, leaf] = total
        barrier_wait(team.barrier, team.n_threads)
        scale, _ = shards.choose_scale(this_round, outputs[:1])
        for leaf in range(n_leaves):
            total = _sum_over_threads(team.leaf_sums, output, leaf)
            values[output * n_leaves + leaf] = grow.compute_step(total, grower.params, scale)


@helper
def _sum_over_threads(leaf_sums: Int64s, output: int, leaf: int) -> int:
    total = 0
    for rank in range(len(leaf_sums)):
        total += leaf_sums[rank, output, leaf]
    return total
