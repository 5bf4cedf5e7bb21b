"""Records: frozen pytrees, whose arrays gain a leading axis under `vmap`."""

import dataclasses
import pickle
from typing import Any, dataclass_transform

import jax
from jax import export


def static(**options: Any) -> Any:
    """A field that is part of a record's structure, and so is not traced."""
    return dataclasses.field(metadata={"static": True}, **options)


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field, static))
def record[T](cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a pytree, which an exported function may return."""
    cls = jax.tree_util.register_dataclass(dataclasses.dataclass(frozen=True)(cls))
    if "__call__" in dir(cls):  # `jax.jit` hashes what it is given, and arrays have no hash.
        cls.__hash__, cls.__eq__ = object.__hash__, object.__eq__  # type: ignore[method-assign]
    if cls.__module__.startswith("jaxsim."):  # A user's class may be defined twice, in a notebook.
        export.register_pytree_node_serialization(
            cls,
            serialized_name=f"jaxsim.{cls.__name__}",
            serialize_auxdata=pickle.dumps,
            deserialize_auxdata=pickle.loads,
        )
    return cls


def exportable[T](cls: type[T]) -> type[T]:
    """Let an exported function return this NamedTuple."""
    return export.register_namedtuple_serialization(cls, serialized_name=f"jaxsim.{cls.__name__}")
