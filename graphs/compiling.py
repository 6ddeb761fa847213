"""How code is handed to Numba: cached kernels, inlined helpers, and named tuples with methods."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, cast

from numba import njit, typeof, types
from numba.core.typing.templates import infer_getattr, make_overload_method_template
from numba.extending import overload, register_jitable

from .kernel_cache import KernelCache

# Compiled code never allocates, so reference counting is off: it would cost more than a message.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED = {**_OPTIONS, "forceinline": True}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile an entry point that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = cache = KernelCache(function)
    dispatcher.compile = functools.partial(cache.compile, dispatcher.compile)
    return cast(Function, dispatcher)


def specialised(function: Callable[..., Any], *arguments: Any) -> Callable[..., Any]:
    """A kernel for arguments of exactly these types, which it then does not check."""
    return cast(Callable[..., Any], cast(Any, function).compile(tuple(map(typeof, arguments))))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call a helper at no cost. From Python it is still a plain function."""
    return cast(Function, register_jitable(**_INLINED)(function))


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call a helper that is too large to copy into every caller."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def viewing[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inlined`, for a helper that returns a slice, which Numba allows only when pasted in."""
    return cast(Function, njit(inline="always")(function))


def with_methods[Class: type](cls: Class) -> Class:
    """Let compiled code call a NamedTuple's methods; each class gets its own specialisation."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            _register_method(cls, name, member)
    return cls


_methods: dict[str, dict[type, Callable[..., Any]]] = {}


def _register_method(cls: type, name: str, method: Callable[..., Any]) -> None:
    if name not in _methods:

        @functools.wraps(method)  # Numba reads the parameters from here
        def choose(self: Any, *_: Any) -> Callable[..., Any] | None:
            return _methods[name].get(self.instance_class)

        options = {"jit_options": _INLINED, "strict": False}
        template = make_overload_method_template(
            types.BaseNamedTuple, name, choose, inline="never", **options
        )

        class OnlyOurs(template):  # type: ignore[misc, valid-type]
            """Numba's `overload_method` would hide any named tuple's field of this name."""

            def _resolve(self, kind: Any, attribute: str) -> Any:
                ours = kind.instance_class in _methods[name]
                return super()._resolve(kind, attribute) if ours else None

        infer_getattr(OnlyOurs)
        overload(choose, **options)(choose)
    _methods.setdefault(name, {})[cls] = method
