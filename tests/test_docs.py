"""The code in the docs and the examples runs."""

import re
import runpy
from pathlib import Path

import jax
import pytest

from jaxsim import Status

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("page", "result"),
    [("README.md", "results"), ("docs/front-door.md", "results"), ("docs/core.md", "fit")],
)
def test_python_blocks_run(page, result, monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    with jax.enable_x64(False):
        for block in re.findall(r"```python\n(.*?)```", Path(page).read_text("utf-8"), re.DOTALL):
            exec(block, names)
    assert names[result].status == Status.OK


def test_the_batch_example_covers():
    with jax.enable_x64(False):
        names = runpy.run_path(str(ROOT / "examples" / "batch_of_fits.py"))
    assert not names["status"].any()
    assert 0.91 < names["covered"].mean() < 0.99
