"""Map one function over many members, on every core, device and process there is."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxsim.core import tuning
from jaxsim.core.arrays import check_count
from jaxsim.core.progress import progress_bar


class Work(NamedTuple):
    """`function(member, shared)` for each member.

    `function` is a key to compiled programs, so it must equal itself from call to call.
    """

    function: Callable[[Any, Any], Any]
    members: Any  # A pytree of arrays, each with one leading entry a member.
    shared: Any
    shape: tuple[int, ...]  # Of a member's x, which sets how many fit in memory.


class Chunk(NamedTuple):
    """The results of consecutive members, on the host."""

    members: slice
    results: Any
    seconds: float  # Of wall time, without compilation.


def map_members(work: Work, width: int | None, label: str, progress: bool | None) -> Any:
    """All the results, stacked."""
    parts = []
    with progress_bar(label, _count(work), progress) as advance:
        for chunk in chunks(work, width):
            parts.append(chunk.results)
            advance(chunk.members.stop - chunk.members.start)
    return jax.tree.map(lambda *arrays: np.concatenate(arrays), *parts)


def map_traced(work: Work) -> Any:
    """`map_members` inside compiled code, on the one device that runs it."""
    count = _count(work)
    width = 1 if jax.default_backend() == "cpu" else _even(count, widest(work.shape))
    rows = np.arange(count + -count % width) % count  # Or the remainder would compile again.
    members = jax.tree.map(lambda array: array[rows], work.members)
    return jax.tree.map(lambda a: a[:count], _map(work.function, width, members, work.shared))


def chunks(work: Work, width: int | None = None) -> Iterator[Chunk]:
    """The results, in order, as they come. Every process must call this alike, and gets all.

    `width` members go through `vmap` together on each device. A batch waits for its slowest
    member, so by default a CPU takes them one by one, and an accelerator as many as fit.
    """
    if width is not None:
        check_count("width", width, 1)
    devices, count, cells = jax.devices(), _count(work), math.prod(work.shape)
    is_cpu, most = jax.default_backend() == "cpu", -(-count // len(devices))
    width = min(int(width or (1 if is_cpu else widest(work.shape))), most)
    # Lone CPU calls run side by side, but calls that span devices must keep their order.
    threads = min(_cores(), max(tuning.CPU_CELLS // (cells * width), 1))
    threads = threads if is_cpu and len(devices) == 1 else 1
    if is_cpu and width == 1:
        each = int(np.clip(tuning.CPU_CHUNK[0] // cells, 1, tuning.CPU_CHUNK[1]))
    else:
        each = width = _even(most, width)
    size, mesh = each * len(devices), Mesh(np.array(devices), "members")

    def part(first: int) -> Any:
        rows = np.minimum(np.arange(first, first + size), count - 1)
        return _place(jax.tree.map(lambda array: array[rows], work.members), mesh, "members")

    shared = _place(work.shared, mesh)
    # Compiled in this thread, where the caller's precision and other settings hold.
    program = _program(work.function, width, mesh).lower(part(0), shared).compile()

    def run(members: Any, first: int) -> Chunk:
        began, own = time.perf_counter(), slice(first, min(first + size, count))
        results = program(members, shared)
        results = jax.tree.map(
            lambda a: np.asarray(a.addressable_data(0))[: count - first], results
        )
        seconds = (time.perf_counter() - began) * (own.stop - first) / size
        return Chunk(own, results, seconds / min(threads, -(-count // size)))

    pending: deque[Future[Chunk]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for first in range(0, count, size):
            pending.append(pool.submit(run, part(first), first))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def widest(shape: tuple[int, ...]) -> int:
    """How many fits of this shape an accelerator can hold at once; the same in every process."""
    stats = jax.local_devices()[0].memory_stats() or {}
    limit = 2 ** int(math.log2(stats.get("bytes_limit", 2**33)))
    n, p = shape[0], math.prod(shape[1:])
    # Words for the rows' temporaries, the Fourier starts and the small matrices.
    words = n * (200 + 20 * p) + 800 * min(n, max(1024, 20 * p)) + 30 * (48 + p) ** 2
    size = jax.numpy.result_type(float).itemsize
    return int(np.clip(tuning.MEMORY_SHARE * limit // (size * words), 1, tuning.WIDEST_BATCH))


@lru_cache(maxsize=64)
def _program(function: Callable[[Any, Any], Any], width: int, mesh: Mesh) -> Any:
    on_device = partial(_map, function, width)
    if mesh.size == 1:
        return jax.jit(on_device)
    split, whole = PartitionSpec("members"), PartitionSpec()
    mapped = jax.shard_map(
        on_device, mesh=mesh, in_specs=(split, whole), out_specs=split, check_vma=False
    )
    return jax.jit(mapped, out_shardings=NamedSharding(mesh, whole))


def _map(function: Callable[[Any, Any], Any], width: int, members: Any, shared: Any) -> Any:
    batch_size = None if width == 1 else width
    return lax.map(lambda member: function(member, shared), members, batch_size=batch_size)


def _even(count: int, width: int) -> int:
    """The least width that needs no more batches, and so the least padding."""
    return -(-count // -(-count // width))


def _place(tree: Any, mesh: Mesh, *axes: str) -> Any:
    """Give each device its part of arrays that every process holds whole."""
    if mesh.size == 1:
        return jax.device_put(tree)
    sharding = NamedSharding(mesh, PartitionSpec(*axes))

    def place(array: Any) -> Any:
        array = array if isinstance(array, jax.Array) else np.asarray(array)
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            data = place(jax.random.key_data(array))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(array))
        return jax.make_array_from_callback(array.shape, sharding, np.asarray(array).__getitem__)

    return jax.tree.map(place, tree)


def _count(work: Work) -> int:
    return len(jax.tree.leaves(work.members)[0])


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
