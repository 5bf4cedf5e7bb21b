"""Working memory in bytes a row, as the compiler plans it, at two sizes. Nothing is run."""

from functools import partial

import jax
import jax.numpy as jnp

import jaxsim

SIZES = (200_000, 2_000_000)
FITS = {"klein_spady": jaxsim.klein_spady, "efficient_sls": jaxsim.efficient_sls, "sml": jaxsim.sml}
AFTER = {
    "covariance": jaxsim.covariance,
    "marginal_effects": jaxsim.marginal_effects,
    "link_bands": jaxsim.link_bands,
    "bootstrap": partial(jaxsim.bootstrap, draws=999),
}


def main() -> None:
    """Print a Markdown table, for p = 5 in float64."""
    jax.config.update("jax_enable_x64", True)
    print("| Call |", *(f"n = {n:,} |" for n in SIZES), "\n" + "|---" * (1 + len(SIZES)) + "|")
    for name, function in (FITS | AFTER).items():
        cells = []
        for n in SIZES:
            data = [jax.ShapeDtypeStruct(shape, jnp.float64) for shape in ((n, 5), (n,))]
            fit = [jax.eval_shape(jaxsim.sls, *data)] if name in AFTER else []
            plan = jax.jit(function).lower(*fit, *data).compile().memory_analysis()
            cells.append(f"{plan.temp_size_in_bytes / n:,.0f} |")
        print(f"| `{name}` |", *cells, flush=True)


if __name__ == "__main__":
    main()
