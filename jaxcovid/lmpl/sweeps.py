"""The paper's algorithm 2: tune each hyperplane with the others fixed, and update the cell table."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jaxcovid.lmpl.cells import CellTable, cell_table, merged_table, nearest_labels, virtual_labels
from jaxcovid.lmpl.qp import NewtonQP, Problem, Solution, bias_of
from jaxcovid.lmpl.space import Space, times
from jaxcovid.lmpl.starts import Start


class Planes(NamedTuple):
    """Each hyperplane as the solution of its last QP."""

    virtual: Int[Array, "planes n"]
    beta: Float[Array, "planes n"]
    bias: Float[Array, " planes"]
    live: Bool[Array, " planes"]
    """False for a plane that was removed, or never used."""
    converged: Bool[Array, " planes"]
    outputs: Float[Array, "planes n"]
    """At every sample, weightless ones too; zero for a plane that is not live."""


class Tuned(NamedTuple):
    planes: Planes
    signs: Int[Array, "clusters planes"] | None
    """Those of every merged cell, occupied or not; None if cells are not merged."""
    table: CellTable
    predicted: Int[Array, " n"]
    mistakes: Float[Array, ""]
    """The weight of the misclassified samples."""
    sweeps: Int[Array, ""]


def table_of(
    outputs: Float[Array, "n planes"],
    live: Array,
    signs: Array | None,
    labels: Array,
    weights: Array,
    classes: int,
) -> CellTable:
    """The table of the merged cells with these signs, or of single cells if there are none."""
    if signs is None:
        return cell_table(outputs, live, labels, weights, classes)
    return merged_table(outputs, signs * live, labels, weights, classes)


@partial(jax.jit, static_argnames=("classes", "merge"))
def tune(
    space: Space,
    start: Start,
    labels: Int[Array, " n"],
    weights: Float[Array, " n"],
    costs: Float[Array, " 2"],
    sweeps: Int[ArrayLike, ""],
    tol: Float[ArrayLike, ""],
    classes: int,
    merge: bool,
) -> Tuned:
    """Solve the start's QPs, then sweep until no virtual label changes, or at most `sweeps` times.

    `costs` holds C₁ and C₂. Not differentiable: it only settles which QP each plane solves.
    """
    solver = NewtonQP(tol=jnp.asarray(tol, weights.dtype))

    def solve(planes: Planes, plane: Array, virtual: Array) -> Planes:
        problem = Problem.of(space, virtual, costs[0] * weights, costs[1] * weights)
        (beta, bias), state = solver.run(Solution(planes.beta[plane], planes.bias[plane]), problem)
        outputs = times(space, beta)
        # A plane that gives every sample nearly the same output has w ≈ 0.
        live = (
            outputs.max(where=weights > 0, initial=-jnp.inf) - outputs.min(where=weights > 0, initial=jnp.inf)
            > 4 * tol
        )
        outputs += bias_of(beta, outputs, problem)
        solved = Planes(virtual, beta, bias, live, state.error <= tol, outputs * live)
        return jax.tree.map(lambda old, new: old.at[plane].set(new), planes, solved)

    def keep(planes: Planes, plane: Array, virtual: Array) -> Planes:
        return planes

    def remove(planes: Planes, plane: Array, virtual: Array) -> Planes:
        return jax.tree.map(lambda old: old.at[plane].set(jnp.zeros((), old.dtype)), planes)

    def judge(planes: Planes, signs: Array | None) -> tuple[CellTable, Array, Array]:
        table = table_of(planes.outputs.T, planes.live, signs, labels, weights, classes)
        (predicted,) = nearest_labels(planes.outputs.T, table, (table.labels >= 0)[None])
        return table, predicted, (weights * (predicted != labels)).sum()

    def sweep(before: Tuned) -> Tuned:
        starting = before.sweeps < 0
        (queue,) = jnp.nonzero(before.planes.live, size=len(before.planes.live))
        last = before.planes.live.sum() - 1

        def visit(place: Array, now: Tuned) -> Tuned:
            plane = queue[place]
            # The start is a sweep like the others, so that the solver is compiled only once.
            virtual = jax.lax.cond(
                starting,
                lambda: start.sides[plane],
                lambda: virtual_labels(now.planes.outputs.T, now.table, plane, labels) * (weights > 0),
            )
            useful = (virtual == 1).any() & (virtual == -1).any()
            changed = (virtual != now.planes.virtual[plane]).any()
            planes = jax.lax.switch(useful * (1 + changed), [remove, keep, solve], now.planes, plane, virtual)

            def decide() -> Tuned:
                signs = now.signs
                if signs is not None:
                    signs = jax.lax.cond(starting, start.cell_signs, lambda _: now.signs, planes.outputs.T)
                moved = Tuned(planes, signs, *judge(planes, signs), now.sweeps)
                # Equation 9 only stands in for the mistakes, and on overlapping classes it can multiply them.
                return jax.lax.cond(starting | (moved.mistakes <= now.mistakes), lambda: moved, lambda: now)

            due = jnp.where(starting, place == last, changed | ~useful)
            return jax.lax.cond(due, decide, lambda: now._replace(planes=planes))

        return jax.lax.fori_loop(0, last + 1, visit, before)._replace(sweeps=before.sweeps + 1)

    def again(state: tuple[Tuned, Array]) -> tuple[Tuned, Array]:
        after = sweep(state[0])
        return after, (after.planes.virtual != state[0].planes.virtual).any()

    zeros, live = jnp.zeros(start.sides.shape, weights.dtype), start.sides.any(1)
    planes = Planes(jnp.zeros_like(start.sides), zeros, zeros[:, 0], live, jnp.zeros_like(live), zeros)
    signs = start.borders if merge else None
    # With no plane at all, the one cell takes the majority's label.
    table, predicted, mistakes = jax.tree.map(
        lambda a: jnp.zeros(a.shape, a.dtype), jax.eval_shape(judge, planes, signs)
    )
    majority = jnp.zeros(classes, weights.dtype).at[labels].add(weights).argmax().astype(jnp.int32)
    table = table._replace(labels=jnp.full_like(table.labels, -1).at[0].set(majority))
    first = Tuned(planes, signs, table, predicted + majority, mistakes, jnp.int32(-1))
    return jax.lax.while_loop(
        lambda state: (state[0].sweeps < sweeps) & state[1], again, (first, jnp.bool(True))
    )[0]
