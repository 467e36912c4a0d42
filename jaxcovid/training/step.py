"""One pure update of the trainable part of a network."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from ..nets.network import Carry, view
from ..recipes import Recipe, Stage
from . import hosts
from .losses import tally
from .readout import scores_through

_WARM_UP = 0.1  # of a cosine schedule
_LOGITS_PER_MARGIN = 3.0


class Learner(NamedTuple):
    """All that an update changes. Flat lists cost least to pass to `jit`."""

    weights: list[Any]
    statistics: list[Any]
    optimiser: Any


class Batch(NamedTuple):
    carry: Carry
    targets: Any
    weights: Any  # zero for the images that only fill up an epoch's last batch
    support: Any  # the images that the classifier is fitted on, in a stage that trains through it


class Structure(NamedTuple):
    """What rebuilds a network from a `Learner`."""

    graph: Any
    weights: Any
    statistics: Any

    def states(self, weights: list[Any], statistics: list[Any]) -> tuple[Any, Any]:
        return jax.tree.unflatten(self.weights, weights), jax.tree.unflatten(self.statistics, statistics)


def _direction(stage: Stage) -> optax.GradientTransformation:
    return optax.scale_by_adam() if stage.optimiser == "adam" else optax.trace(decay=0.9)


def start(network: nnx.Module, stage: Stage) -> tuple[Structure, Learner]:
    """Only `network` is put in training mode, so the frozen layers before it keep their statistics."""
    network = nnx.clone(network)
    if not stage.keep_statistics:
        network.train()
    graph, *states = nnx.split(network, nnx.Param, nnx.BatchStat)
    (weights, weights_tree), (statistics, statistics_tree) = map(jax.tree.flatten, states)
    optimiser = jax.jit(_direction(stage).init)(weights)
    return Structure(graph, weights_tree, statistics_tree), Learner(weights, statistics, optimiser)


@functools.lru_cache(maxsize=8)
def updater(
    structure: Structure, stage: Stage, recipe: Recipe
) -> Callable[[Learner, Batch, float], tuple[Learner, Any]]:
    """The update takes the share of the stage that is done, so one program serves folds of any length.

    It returns the batch's weighted sums of loss, hits and weights.
    """
    schedule = optax.constant_schedule(stage.learning_rate)
    if stage.schedule == "cosine":
        schedule = optax.warmup_cosine_decay_schedule(0, stage.learning_rate, int(1000 * _WARM_UP), 1000)

    def objective(weights: list[Any], statistics: list[Any], batch: Batch) -> tuple[jax.Array, Any]:
        network = nnx.merge(structure.graph, *structure.states(weights, statistics), copy=True)
        carry = network(batch.carry | {"x": batch.carry["x"].astype(hosts.training_dtype())})
        logits, counts = (
            _through(recipe, carry, batch) if stage.loss == "lmpl" else (carry["logits"], batch.weights)
        )
        sums = tally(logits, batch.targets, counts, stage.loss, not recipe.findings)
        return sums[0] / len(logits), (jax.tree.leaves(nnx.state(network, nnx.BatchStat)), sums)

    def update(learner: Learner, batch: Batch, done: float) -> tuple[Learner, jax.Array]:
        gradients, (statistics, sums) = jax.grad(objective, has_aux=True)(*learner[:2], batch)
        direction, optimiser = _direction(stage).update(gradients, learner.optimiser)
        weights = optax.tree.add_scale(learner.weights, -schedule(1000 * done), direction)
        # Batch norm can hide weights that have blown up from the loss, but not from its own statistics.
        blown = ~jnp.isfinite(sum(statistic.sum() for statistic in statistics))
        return Learner(weights, statistics, optimiser), jnp.where(blown, jnp.nan, sums)

    return jax.jit(update, donate_argnums=0)


def _through(recipe: Recipe, carry: Carry, batch: Batch) -> tuple[jax.Array, jax.Array]:
    """Logits, and the weight of each: none for the support, or for a class that the support lacks."""
    support = batch.weights * batch.support
    scores = scores_through(recipe, view(carry, "first"), view(carry, "second"), batch.targets, support)
    taught = batch.targets @ (support @ batch.targets) > 0
    return _LOGITS_PER_MARGIN * scores, batch.weights * ~batch.support * taught
