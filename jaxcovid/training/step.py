"""One pure update of the trainable part of a network."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx

from ..nets.network import Carry
from ..recipes import Stage
from . import hosts
from .losses import hits, losses

_WARM_UP = 0.1  # of a cosine schedule


class Learner(NamedTuple):
    """All that an update changes. Flat lists cost least to pass to `jit`."""

    weights: list[Any]
    statistics: list[Any]
    optimiser: Any


class Batch(NamedTuple):
    carry: Carry
    targets: Any
    weights: Any  # zero for the images that only fill up an epoch's last batch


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
    network.train()
    graph, *states = nnx.split(network, nnx.Param, nnx.BatchStat)
    (weights, weights_tree), (statistics, statistics_tree) = map(jax.tree.flatten, states)
    optimiser = jax.jit(_direction(stage).init)(weights)
    return Structure(graph, weights_tree, statistics_tree), Learner(weights, statistics, optimiser)


@functools.lru_cache(maxsize=8)
def updater(structure: Structure, stage: Stage) -> Callable[[Learner, Batch, float], tuple[Learner, Any]]:
    """The update takes the share of the stage that is done, so one program serves folds of any length.

    It returns the batch's weighted sums of loss, hits and weights.
    """
    schedule = optax.constant_schedule(stage.learning_rate)
    if stage.schedule == "cosine":
        schedule = optax.warmup_cosine_decay_schedule(0, stage.learning_rate, int(1000 * _WARM_UP), 1000)

    def objective(weights: list[Any], statistics: list[Any], batch: Batch) -> tuple[jax.Array, Any]:
        network = nnx.merge(structure.graph, *structure.states(weights, statistics), copy=True)
        logits = network(batch.carry | {"x": batch.carry["x"].astype(hosts.training_dtype())})["logits"]
        loss = losses(logits, batch.targets, stage.loss)
        right = hits(logits, batch.targets, network.stages["head"].exclusive)
        sums = (jnp.stack([loss, right, jnp.ones_like(loss)]) * batch.weights).sum(axis=1)
        return sums[0] / len(loss), (jax.tree.leaves(nnx.state(network, nnx.BatchStat)), sums)

    def update(learner: Learner, batch: Batch, done: float) -> tuple[Learner, jax.Array]:
        gradients, (statistics, sums) = jax.grad(objective, has_aux=True)(*learner[:2], batch)
        direction, optimiser = _direction(stage).update(gradients, learner.optimiser)
        weights = optax.tree.add_scale(learner.weights, -schedule(1000 * done), direction)
        return Learner(weights, statistics, optimiser), sums

    return jax.jit(update, donate_argnums=0)
