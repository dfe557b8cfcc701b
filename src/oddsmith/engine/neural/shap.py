"""SHAP values of networks, estimated from some orders in which the players become known.

An unknown player's inputs are 0. So along an order, the first layer's sums are running sums, and each step
costs only the new player's inputs. The last layer is linear, so it is applied once to each player's changes.
"""

import numpy as np

from oddsmith.core.arrays import Float32s, Floats, Int64s, UInt8s
from oddsmith.engine.jit.decorators import kernel
from oddsmith.engine.jit.intrinsics import peek, poke
from oddsmith.engine.jit.memory import aligned, round_up
from oddsmith.engine.jit.simd import full, lane, load, store
from oddsmith.engine.neural.fixed_point import activate
from oddsmith.engine.neural.layers import Shape
from oddsmith.engine.neural.matrices import AS_IT_IS, LANES, ROW_MULTIPLE, multiply


class Orders:
    """Some orders of the players, given the (n_orders, n) turn of each player and of each input."""

    def __init__(self, player_turns: Int64s, input_turns: Int64s) -> None:
        n_players = player_turns.shape[1]
        self.players = np.argsort(player_turns, axis=1).copy()
        self.inputs = np.argsort(input_turns, axis=1, kind="stable").copy()
        self.n_inputs_by_turn = np.array([np.bincount(turns, minlength=n_players) for turns in input_turns])


def estimate_values(
    shape: Shape,
    networks: Floats,
    orders: Orders,
    features: Int64s,
    tables: Float32s,
    codes: UInt8s,
    n_rows: int,
) -> Floats:
    """The (n_rows, n_players, n_outputs) mean change in the networks' summed scores at each player's turn."""
    n_orders, n_players = orders.players.shape
    values = np.zeros((n_rows, n_players, shape.n_outputs))
    room = aligned((3, round_up(n_players + 1, ROW_MULTIPLE), shape.width), np.float64)
    turns = orders.players, orders.inputs, orders.n_inputs_by_turn
    layout = shape.first_hidden_row, shape.first_output_row
    _add_values(values, networks, *layout, *turns, features, tables, codes, np.empty(len(features)), *room)
    return values / n_orders


@kernel
def _add_values(
    values: Floats,
    networks: Floats,
    first_hidden_row: int,
    first_output_row: int,
    players: Int64s,
    ordered_inputs: Int64s,
    n_inputs_by_turn: Int64s,
    features: Int64s,
    tables: Float32s,
    codes: UInt8s,
    inputs: Floats,
    sums: Floats,
    units: Floats,
    changes: Floats,
) -> None:
    """Row k of `sums` and `units` is for k known players. `changes` has a row for each player."""
    n_rows, n_players, n_outputs = values.shape
    width = networks.shape[2]
    n_inputs, n_codes = tables.shape
    for row in range(n_rows):
        for term in range(n_inputs):
            code = min(peek(codes, peek(features, term) * codes.shape[1] + row), n_codes - 1)
            poke(inputs, term, peek(tables, term * n_codes + code))
        for network in range(len(networks)):
            weights = networks[network]
            for place in range(0, changes.size, LANES):
                store(changes, place, full(0.0, LANES))
            for order in range(len(players)):
                for unit in range(0, width, LANES):
                    total = load(weights, n_inputs * width + unit, LANES)  # the biases
                    store(units, unit, activate(total))
                    place = order * n_inputs
                    for turn in range(n_players):
                        for _ in range(peek(n_inputs_by_turn, order * n_players + turn)):
                            term = peek(ordered_inputs, place)
                            total += load(weights, term * width + unit, LANES) * peek(inputs, term)
                            place += 1
                        store(units, (turn + 1) * width + unit, activate(total))
                for start in range(first_hidden_row, first_output_row, width):
                    multiply(sums, units, weights[start : start + width], AS_IT_IS)
                    for place in range(0, sums.size, LANES):
                        total = load(sums, place, LANES)
                        store(units, place, activate(total))
                for turn in range(n_players):
                    first = peek(players, order * n_players + turn) * width
                    for unit in range(0, width, LANES):
                        before = load(units, turn * width + unit, LANES)
                        change = load(units, (turn + 1) * width + unit, LANES) - before
                        store(changes, first + unit, load(changes, first + unit, LANES) + change)
            for player in range(n_players):
                for output in range(n_outputs):
                    total = full(0.0, LANES)
                    for unit in range(0, width, LANES):
                        outgoing = load(weights, (first_output_row + output) * width + unit, LANES)
                        total += load(changes, player * width + unit, LANES) * outgoing
                    value = values[row, player, output]
                    for k in range(LANES):
                        value += lane(total, k)
                    values[row, player, output] = value
