"""Product and residual quantizers."""

from __future__ import annotations

from os import PathLike
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from . import _native
from ._data import as_rows, as_weights, check_features
from ._errors import BadInput
from ._parameters import execution_of, quantizer_options_of, whole_number

_Self = TypeVar("_Self", bound="_Quantizer")
_Path = str | PathLike[str]
_RandomState = int | np.random.RandomState | np.random.Generator | None

_SHARED_DOCS = """n_codes : int, default=256
        In each codebook. Codes are uint8 up to 256, uint16 up to 65,536, and otherwise uint32.
    algorithm : str, default="minibatch"
        That of each codebook's fit, as for `KMeans`.
    max_iter : int or None, default=None
        None is 25, or for mini-batches the fewer passes the more rows there are.
    sample : int or None, default=None
        Train on this many rows.
    random_state, device, gpu_method, n_threads, device_memory, host_memory, spill_dir
        As for `KMeans`.

    Attributes
    ----------
    codebooks_ : ndarray of shape (n_codebooks, n_codes, n_features of one code)
        In FAISS's order. It is read-only.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only if X's columns have names that are all strings. They are not saved.
    """


class _Quantizer(BaseEstimator):
    _kind: ClassVar[type[_native.ProductQuantizer | _native.ResidualQuantizer]]
    _count_name: ClassVar[str]

    n_codes: int
    algorithm: str
    max_iter: int | None
    sample: int | None
    random_state: _RandomState
    device: str
    gpu_method: str | None
    n_threads: int | None
    device_memory: int | str | None
    host_memory: int | str | None
    spill_dir: _Path | None
    n_features_in_: int

    def fit(self: _Self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> _Self:
        """Find the codebooks. If it fails or is interrupted, an earlier fit stays as it was."""
        count = whole_number(self._count_name, getattr(self, self._count_name))
        options = quantizer_options_of(self)
        rows = self._dense_rows(X)
        features = BaseEstimator()
        check_features(features, X, rows, reset=True)
        self._fitted = self._kind.fit(rows, as_weights(sample_weight, rows.count), count, options)
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(vars(features))
        return self

    @property
    def codebooks_(self) -> NDArray[np.floating[Any]]:
        check_is_fitted(self, "_fitted")
        codebooks = self._fitted.codebooks()
        codebooks.flags.writeable = False
        return codebooks

    def encode(self, X: Any) -> NDArray[np.unsignedinteger[Any]]:
        """Each row's nearest code in each codebook, as an array of rows x codebooks."""
        check_is_fitted(self, "_fitted")
        rows = self._dense_rows(X)
        check_features(self, X, rows, reset=False)
        return self._fitted.encode(rows, execution_of(self)).reshape(rows.count, -1)

    def decode(self, codes: ArrayLike) -> NDArray[np.floating[Any]]:
        """The rows that the codes stand for."""
        check_is_fitted(self, "_fitted")
        codes = np.asarray(codes)
        count = self._fitted.n_codebooks
        if codes.dtype.kind not in "iu" or codes.ndim != 2 or codes.shape[1] != count:
            raise BadInput(
                f"codes must be integers of shape (rows, {count}), "
                f"but they are {codes.dtype} of shape {codes.shape}"
            )
        if codes.dtype not in (np.uint8, np.uint16, np.uint32):
            for row, column in np.argwhere((codes < 0) | (codes >= self._fitted.n_codes))[:1]:
                raise BadInput(
                    f"row {row}, column {column} (counted from 0) has the code "
                    f"{codes[row, column]}, but codes run from 0 to {self._fitted.n_codes - 1}"
                )
            codes = codes.astype(np.uint32)
        flat = self._fitted.decode(np.require(codes, requirements=("C", "A")))
        return flat.reshape(len(codes), self._fitted.features)

    def save(self, file: _Path, *, overwrite: bool = False) -> None:
        """Write a safetensors file, which C++ reads too.

        An existing file that is no quantizer is replaced only with `overwrite`.
        """
        check_is_fitted(self, "_fitted")
        self._fitted.save(file, bool(overwrite))

    @classmethod
    def load(cls: type[_Self], file: _Path, **parameters: Any) -> _Self:
        """A saved quantizer. The parameters say how it runs, such as `device`."""
        fitted = cls._kind.load(file)
        shape = {cls._count_name: fitted.n_codebooks, "n_codes": fitted.n_codes}
        quantizer = cls(**{**parameters, **shape})
        quantizer._fitted = fitted
        quantizer.n_features_in_ = fitted.features
        return quantizer

    def _dense_rows(self, X: Any) -> _native.Rows:
        rows = as_rows(X, self.spill_dir)
        if rows.is_sparse:
            raise TypeError("Sparse input is not supported by quantizers; pass X.toarray().")
        return rows

    def _keep(self, arguments: dict[str, Any]) -> None:
        for name in self._get_param_names():
            setattr(self, name, arguments[name])


class ProductQuantizer(_Quantizer):
    __doc__ = f"""Cuts the features into equal runs, and stands for each run by one of its codes.

    Parameters
    ----------
    n_subspaces : int
        The number of runs, which divides that of the features.
    {_SHARED_DOCS}"""

    _kind = _native.ProductQuantizer
    _count_name = "n_subspaces"

    def __init__(
        self,
        n_subspaces: int,
        n_codes: int = 256,
        *,
        algorithm: str = "minibatch",
        max_iter: int | None = None,
        sample: int | None = None,
        random_state: _RandomState = None,
        device: str = "auto",
        gpu_method: str | None = None,
        n_threads: int | None = None,
        device_memory: int | str | None = None,
        host_memory: int | str | None = None,
        spill_dir: _Path | None = None,
    ) -> None:
        self._keep(locals())


class ResidualQuantizer(_Quantizer):
    __doc__ = f"""Stands for a row by a sum of codes, each for what those before it leave.

    Parameters
    ----------
    n_levels : int
        The number of codebooks.
    {_SHARED_DOCS}"""

    _kind = _native.ResidualQuantizer
    _count_name = "n_levels"

    def __init__(
        self,
        n_levels: int,
        n_codes: int = 256,
        *,
        algorithm: str = "minibatch",
        max_iter: int | None = None,
        sample: int | None = None,
        random_state: _RandomState = None,
        device: str = "auto",
        gpu_method: str | None = None,
        n_threads: int | None = None,
        device_memory: int | str | None = None,
        host_memory: int | str | None = None,
        spill_dir: _Path | None = None,
    ) -> None:
        self._keep(locals())
