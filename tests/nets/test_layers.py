import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxcovid.nets import BatchNorm, Conv, PyramidAttention, for_inference, load_backbone
from jaxcovid.nets.blocks import Chain, DenseBlock
from jaxcovid.nets.layers import GreyToColour, MaxPool


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def disturbed(module):
    """Give batch norms and biases values that a wrong fold could not hide behind."""
    random = np.random.default_rng(0)
    for path, node in nnx.iter_graph(module):
        if isinstance(node, nnx.Variable) and path[-1] != "kernel":
            value = random.normal(size=node.shape).astype(np.float32)
            node.set_value(0.5 + value**2 if path[-1] == "var" else value)
    return module


def outcome(module, x, call=lambda module, x: module(x)):
    """The output, the statistics afterwards, and the gradients of a fixed loss in the weights and in x."""
    graph, weights, statistics = nnx.split(module, nnx.Param, ...)

    def loss(weights, x):
        merged = nnx.merge(graph, weights, statistics, copy=True)
        y = call(merged, x)
        return (y * normal(y.size).reshape(y.shape)).sum(), (y, nnx.state(merged, nnx.BatchStat))

    (d_weights, dx), (y, updated) = jax.jit(jax.grad(loss, (0, 1), has_aux=True))(weights, x)
    return jax.device_get({"y": y, "dx": dx, "statistics": updated, "d_weights": d_weights})


def assert_close(found, expected):
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max(), rtol=0, strict=True)


def test_batch_norm_trains_as_flax_does_with_an_unbiased_running_variance():
    x = 3 + 2 * normal(3, 2, 2, 5)
    ours = outcome(BatchNorm(5), x)
    theirs = outcome(nnx.BatchNorm(5, momentum=0.9, use_fast_variance=False, rngs=nnx.Rngs(0)), x)
    for part in ("y", "dx", "d_weights"):
        assert_close(ours[part], theirs[part])
    rows = x.reshape(-1, 5)
    assert_close(ours["statistics"], [0.1 * rows.mean(0), 0.9 + 0.1 * rows.var(0, ddof=1)])


@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 57, 55)])
def test_a_dense_block_trains_as_its_layers_do_one_by_one(shape):
    rngs = nnx.Rngs(0)

    def layer(inputs):
        first = BatchNorm(inputs, relu=True), Conv(inputs, 9, rngs=rngs)
        return Chain(*first, BatchNorm(9, relu=True), Conv(9, 3, 3, rngs=rngs))

    def one_by_one(block, x):
        for layer in block.layers:
            x = jnp.concatenate([x, layer(x)], axis=-1)
        return x

    block, x = disturbed(DenseBlock(layer(5), layer(8))), 1 + normal(*shape, 5)
    assert_close(outcome(block, x), outcome(block, x, one_by_one))


def test_preparing_for_inference_keeps_values_and_input_gradients_and_the_original():
    rngs = nnx.Rngs(0)
    chain = Chain(
        GreyToColour(),
        Conv(3, 32, 5, stride=2, bias=True, rngs=rngs),
        BatchNorm(32, relu=True),
        MaxPool(3, 1, padding=1),
        Conv(32, 32, 3, relu=True, rngs=rngs),
        BatchNorm(32),
    )
    disturbed(chain).eval()
    x = np.random.default_rng(0).random((2, 27, 21, 1), np.float32)
    prepared = for_inference(chain)
    ours, theirs = outcome(prepared, x), outcome(chain, x)
    assert_close([ours["y"], ours["dx"]], [theirs["y"], theirs["dx"]])
    assert not any(isinstance(layer, BatchNorm | GreyToColour) for layer in prepared.layers)
    assert chain.layers[1].kernel.shape == (5, 5, 3, 32)


def test_a_prepared_backbone_gives_every_stage_and_can_be_differentiated():
    backbone = disturbed(load_backbone("tiny", until="block3"))
    x = np.random.default_rng(0).random((3, 50, 44, 1), np.float32)

    def every_stage(module, x):
        return jnp.concatenate([y.reshape(3, -1) for y in module.activations(x).values()], axis=1)

    ours, theirs = outcome(for_inference(backbone), x, every_stage), outcome(backbone, x, every_stage)
    assert_close([ours["y"], ours["dx"]], [theirs["y"], theirs["dx"]])


@pytest.mark.parametrize("size", [(7, 7), (1, 1), (9, 4)])
def test_pyramid_attention_keeps_the_size_of_any_map(size):
    attention = PyramidAttention(6, 4, rngs=nnx.Rngs(0))
    attention.eval()
    assert jax.eval_shape(attention, normal(2, *size, 6)).shape == (2, *size, 4)


def test_every_weight_of_pyramid_attention_has_a_gradient():
    attention = disturbed(PyramidAttention(6, 8, rngs=nnx.Rngs(0)))
    attention.eval()
    gradients = outcome(attention, normal(4, 7, 7, 6))["d_weights"]
    assert all(np.abs(gradient).max() > 0 for gradient in jax.tree.leaves(gradients))


def test_bfloat16_input_is_computed_in_bfloat16_and_trains_float32_weights():
    backbone = load_backbone("tiny", until="block1")
    backbone.train()
    x = normal(4, 16, 16, 1)
    narrow = outcome(backbone, x.astype(jnp.bfloat16))
    assert narrow["y"].dtype == jnp.bfloat16
    assert {leaf.dtype for leaf in jax.tree.leaves([narrow["d_weights"], narrow["statistics"]])} == {
        np.dtype("f4")
    }
    np.testing.assert_allclose(narrow["y"].astype(np.float32), outcome(backbone, x)["y"], atol=0.1)


SHARDED = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxcovid.nets.arithmetic.convolution import convolve

random = np.random.default_rng(0)
x, kernel = random.standard_normal((4, 56, 55, 32), "f4"), random.standard_normal((3, 3, 32, 32), "f4")
gradients = jax.jit(jax.grad(lambda x, kernel: (convolve(x, kernel, 1, (1, 1)) ** 2).sum(), (0, 1)))
sharded = jax.device_put(x, NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch")))
program = gradients.lower(sharded, kernel).compile()
assert "all-gather" not in program.as_text()
for found, expected in zip(program(sharded, kernel), gradients(x, kernel)):
    np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(np.asarray(expected)).max())
"""


def test_a_sharded_batch_gives_the_same_gradients_and_is_never_gathered():
    subprocess.run([sys.executable, "-c", SHARDED], env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}, check=True)
