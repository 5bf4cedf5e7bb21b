"""From a hypothesis in words to the matrix of a Wald test."""

import re
from collections.abc import Sequence

import numpy as np
from formulaic.errors import FormulaicError
from formulaic.utils.constraints import LinearConstraints

from jaxsim.core.errors import DataError
from jaxsim.core.text import listing, suggestion

_CLAUSE = re.compile(r"(?:`[^`]*`|\((?:[^()]|\([^()]*\))*\)|\[[^\]]*\]|[^,])+")  # Between commas.
_SIGNED = re.compile(r"=\s*-")  # formulaic cannot read a sign straight after "=".


def restrictions(
    hypothesis: str | Sequence[str], names: list[str], columns_of: dict[str, list[int]]
) -> tuple[np.ndarray, np.ndarray]:
    """R and r of Rθ = r. A bare coefficient, term or variable means that all of it is 0."""
    groups = {name: [k] for k, name in enumerate(names)} | columns_of
    rows = []
    squeezed = {name.replace(" ", ""): columns for name, columns in groups.items()}
    whole = hypothesis if isinstance(hypothesis, str) else ",".join(hypothesis)
    for text in map(str.strip, _CLAUSE.findall(whole)):
        if columns := groups.get(text) or squeezed.get(text.replace(" ", "").strip("`")):
            rows += list(np.eye(len(names), len(names) + 1)[columns])
        elif text in groups:
            raise DataError(
                f"{text!r} has no free coefficient: it was left out, or is alone in the index."
            )
        elif "=" not in text:
            raise DataError(f"There is no coefficient or term {text!r}. {suggestion(text, groups)}")
        else:
            try:
                parsed = LinearConstraints.from_spec(
                    _SIGNED.sub("= 0 -", text), variable_names=names
                )
            except (FormulaicError, KeyError, RuntimeError, SyntaxError) as error:
                raise DataError(
                    f"The hypothesis {text!r} cannot be read. Write linear equations such as "
                    f"'a = 2*b, c = 0' in {listing(names)}, with unusual names in `backticks`."
                ) from error
            rows += list(np.column_stack([parsed.constraint_matrix, parsed.constraint_values]))
    table = np.unique(np.reshape(rows, (-1, len(names) + 1)), axis=0)
    return table[:, :-1], table[:, -1]
