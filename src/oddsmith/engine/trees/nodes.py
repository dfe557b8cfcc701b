"""Trees as numbered nodes, the way scikit-learn shows them. Split k has the children 2k + 1 and 2k + 2."""

import numpy as np

from oddsmith.core.arrays import Float32s, Int32s, UInt8s
from oddsmith.engine.bins.codes import UNSEEN
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.trees.arrays import FEATURE, LEFT, PackedTrees, get_field, get_tree
from oddsmith.engine.trees.route import goes_right


def link_nodes(splits: Int32s) -> Int32s:
    """For each node of one tree, the number of its split, or else ~leaf."""
    return np.append(0 if len(splits) else ~0, splits[:, LEFT:])


@kernel
def find_leaf_nodes(nodes: Int32s, packed: PackedTrees, left_fractions: Float32s, codes: UInt8s) -> None:
    """Write the (n_rows, n_trees) nodes that the rows end in. An unseen value follows most training rows."""
    for row in range(len(nodes)):
        for index in range(len(packed.trees)):
            tree = get_tree(packed, index)
            node = 0
            number = 0 if tree.n_splits else ~0
            while number >= 0:
                split = tree.first_split + number
                code = codes[get_field(packed.splits, split, FEATURE), row]
                side = goes_right(packed.splits, split, code)
                if code == UNSEEN:
                    side = left_fractions[split] < 0.5
                node = 2 * number + 1 + side
                number = get_field(packed.splits, split, LEFT + side)
            nodes[row, index] = node
