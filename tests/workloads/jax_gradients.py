"""The gradients of a small network under jax.jit. The soak patches a fusion of XLA's."""

import jax
import jax.numpy as jnp
import numpy

from workload import COUNT, FACTOR, find_ptx, serve

assert jax.default_backend() == "gpu"
first, second, batch = jax.random.normal(jax.random.key(0), (3, 128, 128))
values = jnp.arange(COUNT, dtype=jnp.float32)


@jax.jit
@jax.grad
def gradients(weights):
    return jnp.square(jax.nn.gelu(batch @ weights) @ second).mean()


@jax.jit
def scale(x):
    return x * FACTOR


def step():
    model = numpy.asarray(gradients(first)).tobytes()
    return model, {"command buffer": numpy.asarray(scale(values)).tobytes()}


serve(step, lambda: find_ptx("xla"))
