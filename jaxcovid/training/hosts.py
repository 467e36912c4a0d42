"""Devices and hosts. One device is the smallest case of a data-parallel mesh, and takes the same path."""

import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from ..errors import JaxcovidError
from ..nets.network import Carry


def is_leader() -> bool:
    """Whether this is the host that writes."""
    return jax.process_index() == 0


def training_dtype() -> Any:
    device = jax.local_devices()[0]
    generation = str(getattr(device, "compute_capability", "")).partition(".")[0]
    has_bfloat16 = device.platform == "tpu" or (generation.isdecimal() and int(generation) >= 8)
    return jnp.bfloat16 if has_bfloat16 else jnp.float32


def own_share(rows: np.ndarray) -> np.ndarray:
    """This host's part of `rows`. All parts are equally long: the last wraps round to the start."""
    length = -(-len(rows) // jax.process_count())
    return rows.take(np.arange(length) + length * jax.process_index(), axis=0, mode="wrap")


def gather(share: Carry, count: int) -> Carry:
    """Join what each host computed for its `own_share` of `count` rows."""
    if jax.process_count() == 1:
        return share
    return {key: part[:count] for key, part in multihost_utils.process_allgather(share, tiled=True).items()}


def _place(tree: Any, spec: PartitionSpec) -> Any:
    sharding = NamedSharding(Mesh(sorted(jax.devices(), key=lambda d: d.process_index), "batch"), spec)
    return jax.tree.map(lambda array: jax.make_array_from_process_local_data(sharding, array), tree)


def shard(share: Any) -> Any:
    """One batch across all devices, from each host's `own_share` of it."""
    return _place(share, PartitionSpec("batch"))


def replicate(tree: Any) -> Any:
    """A copy on every device, which a training step may overwrite."""
    return _place(jax.tree.map(np.array, tree), PartitionSpec())


def from_leader(compute: Callable[[], Any]) -> Any:
    """Run `compute` on the leader alone, and give every host its JSON result, or its failure."""
    if jax.process_count() == 1:
        return compute()
    message: dict[str, Any] = {}
    if is_leader():
        try:
            message = {"value": compute()}
        except (JaxcovidError, OSError) as error:
            message = {"error": str(error)}
    data = np.frombuffer(json.dumps(message).encode(), np.uint8)
    length = int(multihost_utils.broadcast_one_to_all(np.int32(len(data))))
    message = json.loads(
        multihost_utils.broadcast_one_to_all(np.resize(data, length)).astype(np.uint8).tobytes()
    )
    if "error" in message:
        raise JaxcovidError(message["error"])
    return message["value"]
