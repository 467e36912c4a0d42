"""Losses and hits for each sample. A target of NaN is unknown, and counts for nothing."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Table = Float[Array, "samples classes"]
Column = Float[Array, " samples"]


def _mean_of_known(values: Table, targets: Table) -> Column:
    known = ~jnp.isnan(targets)
    return jnp.where(known, values, 0).sum(axis=1) / jnp.maximum(known.sum(axis=1), 1)


def losses(logits: Table, targets: Table, kind: str) -> Column:
    """Cross-entropy over the classes; or, for "binary", that of one sigmoid for each class or finding."""
    if kind == "binary":
        return _mean_of_known(optax.sigmoid_binary_cross_entropy(logits, jnp.nan_to_num(targets)), targets)
    return optax.softmax_cross_entropy(logits, targets)


def hits(logits: Table, targets: Table, exclusive: bool) -> Column:
    """Whether the class is right; or, where several findings can hold, the share of them that are."""
    if exclusive:
        return (logits.argmax(axis=1) == targets.argmax(axis=1)).astype(jnp.float32)
    return _mean_of_known((logits > 0) == (targets > 0), targets)
