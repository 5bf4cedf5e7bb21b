"""Write docs/api.md from the public docstrings: `python scripts/write_api.py`."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jaxsim
import jaxsim.sklearn

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
SETUP = """\
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

import jaxsim

draws = np.random.default_rng(0).normal(size=(400, 4))
x, noise = draws[:, :3], draws[:, 3]
y = np.exp(x @ [0.8, -0.5, 0.3] / 2) + 0.1 * noise
frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=y)
fit = jaxsim.sls(x, y)
"""
# A name goes under the first heading whose pattern its module matches.
HEADINGS = {
    "Data frames": "frontend|reports|errors|sklearn",
    "Direct estimators": "direct",
    "Criteria and parts": "criteria|fit_model|smoothers|charts|families|kernels",
    "Estimators and their results": "estimators|model|solvers|status",
    "Tests of the model": "specification",
    "After a fit": "inference",
    "Batches and studies": "studies",
}
# Methods that only the package itself calls.
INTERNAL = {"as_rows", "at", "centred_index", "offset_at", "waves"}


def public() -> dict[str, Any]:
    """Every public name, as it is written after `jaxsim.`."""
    names = [name for name in jaxsim.__all__ if not inspect.ismodule(getattr(jaxsim, name))]
    found = {name: getattr(jaxsim, name) for name in names}
    for module, members in (
        (jaxsim.sklearn, "SingleIndexRegressor SingleIndexClassifier"),
        (jaxsim.charts, "normalize delete_one restore_one"),
        (jaxsim.families, "Family negative_binomial"),
        (jaxsim.kernels, "Kernel"),
    ):
        prefix = module.__name__.removeprefix("jaxsim.")
        found |= {f"{prefix}.{name}": getattr(module, name) for name in members.split()}
    return found


def signature(name: str, function: Any) -> str:
    """Without types, which the docstring gives in words."""
    given = inspect.signature(inspect.unwrap(function))
    bare = [p.replace(annotation=p.empty) for p in given.parameters.values() if p.name != "self"]
    return f"`{name}{inspect.Signature(bare)}`"


def markdown(docstring: str) -> Iterator[str]:
    """The paragraphs of a docstring in Google's style."""
    for block in docstring.split("\n\n"):
        title, _, body = block.partition(":\n    ")
        body = textwrap.dedent("    " + body)
        if not re.fullmatch("[A-Z][A-Za-z ]+", title):
            yield block if block.startswith("    ") else _escaped(block)
        elif title == "Example":
            yield f"```pycon\n{body}\n```"
        elif title in ("Returns", "Source"):
            yield f"**{title}:** {_escaped(body)}"
        else:
            items = [" ".join(item.split()).partition(": ") for item in re.split(r"\n(?! )", body)]
            yield f"**{title}:**\n\n" + "\n".join(f"- `{a}`: {_escaped(b)}" for a, _, b in items)


def _escaped(text: str) -> str:
    """Outside code, a star is mathematics and not emphasis."""
    return re.sub(r"`[^`]*`|\*", lambda found: found[0] if len(found[0]) > 1 else r"\*", text)


def entry(name: str, value: Any) -> Iterator[str]:
    """One name, with any methods."""
    yield f"### {name}"
    if not inspect.isclass(value):
        yield signature(name, value)
    yield from markdown(inspect.getdoc(value))
    methods = inspect.getmembers(value, inspect.isfunction) if inspect.isclass(value) else []
    for own, method in methods:
        is_ours = method.__module__.startswith("jaxsim") and not own.startswith("_")
        if is_ours and own not in INTERNAL and inspect.getdoc(method):
            yield f"#### {signature(f'{name}.{own}', method)}"
            yield from markdown(inspect.getdoc(method))


def reference() -> str:
    """The whole page."""
    parts = [
        "# API reference",
        "`python scripts/write_api.py` writes this page from the docstrings.",
    ]
    parts += ["The examples assume:", f"```python\n{SETUP}```"]
    left = public()
    for heading, pattern in HEADINGS.items():
        own = [name for name, value in left.items() if re.search(pattern, value.__module__)]
        own.sort(key=lambda name: (inspect.isclass(left[name]), name))
        parts += [f"## {heading}", *(text for name in own for text in entry(name, left.pop(name)))]
    assert not left, f"No heading takes {list(left)}."
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), "utf-8")
