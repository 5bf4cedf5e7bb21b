"""Warm times for many small fits and for one huge one, on whatever device JAX finds."""

import argparse
from functools import partial

import jax
import numpy as np
from designs import draw
from methods import seconds
from peers import run_peer

import jaxsim

PEER_SAMPLES = {"fk_ppr": 500, "np": 10}


def main() -> None:
    """Print one line a measurement, in float64 and float32."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fits", type=int, default=500)
    parser.add_argument("--p", type=int, default=2)
    parser.add_argument("--rows", type=int, help="Also time one fit of so many rows.")
    parser.add_argument("--peers", nargs="*", choices=PEER_SAMPLES, default=list(PEER_SAMPLES))
    parser.add_argument("--gpu", action="store_true", help="--fits 10000 --p 5 --rows 10000000")
    arguments = parser.parse_args()
    if arguments.gpu:
        parser.set_defaults(fits=10_000, p=5, rows=10**7, peers=[])
        arguments = parser.parse_args()
    count, p = arguments.fits, arguments.p
    print(f"{jax.device_count()} × {jax.devices()[0].device_kind}, JAX {jax.__version__}")

    # The survey's design if p = 2.
    design = (
        {"link": "sin", "coef": (1, 2), "noise": 0.1**0.5}
        if p == 2
        else {"link": "wave", "noise": 0.3}
    )
    samples = [draw(number, 200, p, **design) for number in range(count)]
    stack = tuple(
        np.stack(parts) for parts in zip(*(sample[:2] for sample in samples), strict=True)
    )
    calls = {
        "batch": partial(jaxsim.batch, jaxsim.sls, progress=False),
        "vmap": jax.vmap(jaxsim.sls),
    }
    for precision in (32, 64):
        with jax.enable_x64(precision == 64):
            times = {name: seconds(call, stack) for name, call in calls.items()}
            print(
                f"float{precision}, {count:,} fits at n = 200, p = {p}: "
                f"batch {times['batch']:.3f} s, "
                f"vmap {times['vmap']:.3f} s ({times['vmap'] / times['batch']:.1f}×)"
            )
            if arguments.rows:
                large = seconds(jaxsim.sls, draw(0, arguments.rows, p, **design)[:2], 3)
                print(f"float{precision}, one fit at n = {arguments.rows:,}: {large:.3f} s")
    for peer in arguments.peers:
        if run := run_peer(peer, samples[: PEER_SAMPLES[peer]]):
            total = run[0].mean() * count
            print(
                f"{peer}, from {len(run[0])} fits: {total:,.1f} s ({total / times['batch']:,.1f}×)"
            )


if __name__ == "__main__":
    main()
