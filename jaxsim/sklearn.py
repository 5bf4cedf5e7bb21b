"""Estimators for scikit-learn's pipelines and searches. They need the `sklearn` extra."""

import warnings
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.linear_model import LinearRegression
from sklearn.utils import check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets, type_of_target
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxsim.core import tuning
from jaxsim.core.errors import FitWarning
from jaxsim.core.status import Status
from jaxsim.estimators.fits import PartialFit
from jaxsim.formula.per_row import DTYPES, read_option, take_per_row
from jaxsim.formula.redundancy import independent_columns
from jaxsim.frontend.analysis import pad
from jaxsim.frontend.matrices import fit_matrix, has_spare_rows

_ACCEPTED: dict[str, Any] = {"dtype": np.float64, "accept_sparse": "csr"}
_BY_COLUMN = {"start", "support", "index_fn"}  # Options that count on every column.


class _SingleIndex(BaseEstimator):
    """What the two share. The parameters are those of the core; None leaves a default."""

    def __init__(
        self,
        method: str | None = None,
        *,
        family: Any = None,
        kernel: str | None = None,
        degree: int | None = None,
        relative_bandwidth: float | None = None,
        refine: bool | None = None,
        options: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.method = method
        self.family = family
        self.kernel = kernel
        self.degree = degree
        self.relative_bandwidth = relative_bandwidth
        self.refine = refine
        self.options = options
        self.random_state = random_state

    def _fit(self, x: np.ndarray, y: np.ndarray, sample_weight: Any, is_binary: bool) -> Self:
        options = self.get_params(deep=False)
        method, seed = options.pop("method"), options.pop("random_state")
        options |= options.pop("options") or {}
        options = {name: value for name, value in options.items() if value is not None}
        per_row = _per_row(options, len(y)) | {"weights": _as_weights(sample_weight, y)}
        if not (present := per_row["weights"] > 0).all():
            x, y, per_row = jax.tree.map(lambda rows: rows[present], (x, y, per_row))
        method = "plsim" if method is None and "linear" in options else method
        takes_all = method == "pls" or options.keys() & _BY_COLUMN
        self._used = np.arange(x.shape[1]) if takes_all else independent_columns(x)
        if "linear" in options:  # Which counts all the columns.
            is_linear = np.isin(self._used, np.arange(x.shape[1])[list(options["linear"])])
            options["linear"] = tuple(np.flatnonzero(is_linear).tolist())
        used = x if len(self._used) == x.shape[1] else x[:, self._used]
        self.coef_, self.linear_coef_ = np.zeros((2, x.shape[1]))
        if not has_spare_rows(used[:, :1] if method == "pls" else used, y):
            message = "There are too few different rows to estimate a link, so it is a line."
            warnings.warn(message, FitWarning, stacklevel=3)
            self._model = LinearRegression().fit(x, y, per_row["weights"])
            self.coef_, self.status_ = self._model.coef_, Status.TOO_FEW_ROWS
            self.bandwidth_ = self.criterion_ = np.nan
            return self
        seed = None if seed is None else int(check_random_state(seed).randint(2**31 - 1))
        self._model = fit = fit_matrix(used, y, per_row, method, options, seed, is_binary)
        if fit.spec.index_fn is None:
            self.coef_[self._used] = fit.full_coef
        else:
            self.coef_ = fit.coef
        if isinstance(fit, PartialFit):
            self.linear_coef_[self._used[fit.linear_columns]] = fit.linear_coef
        self.bandwidth_, self.criterion_ = float(fit.bandwidth), float(fit.criterion)
        self.status_ = Status(int(fit.status))
        if self.status_:
            warnings.warn(self.status_.message, FitWarning, stacklevel=3)
        if fit.outliers:
            message = (
                f"Rows with an outlier among their covariates counted less ({fit.outliers} of "
                f"{len(y)}). Check them; the option `keep_outliers` counts them in full."
            )
            warnings.warn(message, FitWarning, stacklevel=3)
        return self

    def _mean(self, x: Any) -> np.ndarray:
        check_is_fitted(self, "status_")
        x = _dense(validate_data(self, x, reset=False, **_ACCEPTED))
        if isinstance(self._model, LinearRegression):
            return self._model.predict(x)
        with jax.enable_x64(True):
            mean = self._model.predict(pad(x[:, self._used]))
        return np.array(mean)[: len(x)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SingleIndexRegressor(RegressorMixin, _SingleIndex):
    """E[y | x] = g(θ'x), with g unknown. A constant or redundant column gets the coefficient 0.

    Args:
        method: An estimator's name: by default "sls", or "m_estimate" with a `family`.
        family, kernel, degree, relative_bandwidth, refine: As in the core.
        options: Any other of the method's, as a dict.
        random_state: For the starts of a hard search. By default they are fixed.

    Attributes:
        coef_: θ, scaled so that the index has standard deviation 1.
        linear_coef_: β of a partially linear method, and otherwise 0.
        bandwidth_, criterion_, status_: As in the core.

    Example:
        >>> from jaxsim.sklearn import SingleIndexRegressor
        >>> print(SingleIndexRegressor().fit(x, y).coef_.round(1))
        [ 0.8 -0.5  0.3]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. Weights are sampling or precision weights; their scale does not matter."""
        x, y = validate_data(self, X, y, y_numeric=True, **_ACCEPTED, ensure_min_samples=2)
        return self._fit(_dense(x), y.astype(float), sample_weight, is_binary=False)

    def predict(self, X: Any) -> np.ndarray:
        """The mean response."""
        return self._mean(X)


class SingleIndexClassifier(ClassifierMixin, _SingleIndex):
    """P(y = classes_[1] | x) = g(θ'x), for two classes; by default by "klein_spady".

    The parameters and attributes are those of `SingleIndexRegressor`.

    Example:
        >>> from jaxsim.sklearn import SingleIndexClassifier
        >>> SingleIndexClassifier().fit(x, y > 1).predict([[1, 0, 0], [-1, 0, 0]]).tolist()
        [True, False]
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit. Weights are sampling or precision weights; their scale does not matter."""
        x, y = validate_data(self, X, y, **_ACCEPTED, ensure_min_samples=2)
        check_classification_targets(y)
        if type_of_target(y) != "binary":
            raise ValueError(
                "Only binary classification is supported. For more classes, wrap this in "
                "sklearn.multiclass.OneVsRestClassifier."
            )
        self.classes_, codes = np.unique(y, return_inverse=True)
        if np.ptp(codes[_as_weights(sample_weight, y) > 0]) == 0:
            raise ValueError("There is only one class, and a classifier needs two.")
        return self._fit(_dense(x), codes.astype(float), sample_weight, is_binary=True)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's probability, one a column."""
        mean = np.clip(self._mean(X), 0, 1)
        return np.column_stack([1 - mean, mean])

    def predict(self, X: Any) -> np.ndarray:
        """The more probable class."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags


def _dense(x: Any) -> np.ndarray:
    if x.shape[1] > tuning.MAX_COVARIATES:
        raise ValueError(
            f"There are {x.shape[1]} features, and the limit is {tuning.MAX_COVARIATES}. "
            "Select fewer."
        )
    return x if isinstance(x, np.ndarray) else x.toarray()


def _per_row(options: dict[str, Any], n: int) -> dict[str, np.ndarray]:
    """Take out the options that have one value a row, which must be padded as the rows are."""
    if options.keys() & {"weights", "z"}:
        raise TypeError(
            "`options` takes no `weights` or `z`. Pass `sample_weight` to `fit`, and put linear "
            "covariates in X, with their column numbers as the option `linear`."
        )
    found: dict[str, Any] = {}
    for name, value in take_per_row(options).items():
        if np.shape(value) != (n,):
            raise ValueError(
                f"The option `{name}` must have one value for each of the {n} rows, but has shape "
                f"{np.shape(value)}. Cross-validation does not split an option by fold."
            )
        by_position = value.array if isinstance(value, pd.Series) else value  # As X and y are.
        values = read_option(name, by_position, pd.DataFrame(index=range(n)))
        if np.isnan(values).any():
            raise ValueError(f"The option `{name}` has missing values. Drop those rows.")
        found[name] = values.astype(DTYPES[name])
    return found


def _as_weights(sample_weight: Any, y: np.ndarray) -> np.ndarray:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(len(y), 1.0 if sample_weight is None else sample_weight)
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="weights")
    check_consistent_length(weights, y)
    if weights.ndim != 1 or weights.min() < 0 or weights.max() == 0:
        raise ValueError("Sample weights must be one number a row, not negative nor all zero.")
    return weights
