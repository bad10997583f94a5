"""The one way in which spanbox compiles a kernel.

Starting Numba takes longer than most commands' work. So Numba only compiles, and later runs load the machine code
without it. A kernel takes arrays, numbers and tuples of those, by position.
"""

import functools
import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import Any, cast

import numpy as np

from spanbox.core import kernel_cache, machine_code

_C_ORDER, _FORTRAN_ORDER, _ALIGNED_AND_WRITEABLE = 0x1, 0x2, 0x500  # of an array's `flags.num`
_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64}
_loading = threading.RLock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use and keep the result on disk. Kernels release the GIL, so threads run them side by side.

    NumPy's functions, array expressions and assignments to slices each cost the first run up to a second.
    """
    return cast(Function, _Kernel(function))


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may add up in any order, which lets its sums use vector instructions."""
    return cast(Function, _Kernel(function, fastmath={"reassoc"}))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is compiled into the kernels that call it. It may not allocate, and so counts no references."""
    return cast(Function, _Kernel(function, forceinline=True, _nrt=False))


def intrinsic(emit: Callable[..., None]) -> Any:
    """Let kernels call the LLVM code that `emit` builds. It gets a builder, arrays as pointers, and 64-bit numbers."""
    return _Intrinsic(emit)


class _Kernel:
    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        # Now, since an upgrade may change the file under a running program.
        self._source_hash = kernel_cache.file_hash(function.__code__.co_filename)
        self._options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        self._loaded: dict[Hashable, Callable[..., Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        signature = tuple(map(_type_of, arguments))
        if (compiled := self._loaded.get(signature)) is None:
            with _loading:
                if signature not in self._loaded:
                    self._loaded[signature] = self._load_or_compile(signature, arguments)
            compiled = self._loaded[signature]
        return compiled(*arguments)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        """What Numba sees when another kernel calls this one."""
        import numba

        self._nested = numba.njit(**self._options, no_cpython_wrapper=True)(self._function)  # its type does not keep it
        if typed := getattr(self._nested, "get_call_template", None):
            # A counter that starts at 0 would compile it once for that constant, and again for any number.
            self._nested.get_call_template = lambda given, named: typed(tuple(map(numba.types.unliteral, given)), named)
        return numba.typeof(self._nested)

    @functools.cached_property
    def _with_numbas_cache(self) -> Callable[..., Any]:
        """Slower to start, but it needs nothing private."""
        import numba

        dispatcher = numba.njit(**self._options)(self._function)
        with suppress(RuntimeError, AttributeError):  # no folder can be written, or nothing is compiled
            dispatcher.enable_caching()
        return cast(Callable[..., Any], dispatcher)

    def _load_or_compile(self, signature: Hashable, arguments: tuple[Any, ...]) -> Callable[..., Any]:
        entry = kernel_cache.Entry(self._function, signature, self._source_hashes())
        if code := entry.load():
            return machine_code.linked(code, self._function)
        import numba

        if not machine_code.can_link(numba.__version__) or numba.config.DISABLE_JIT:
            return self._with_numbas_cache
        kernel_cache.tell("Compiling kernels for this machine.")
        dispatcher = numba.njit(**self._options)(self._function)
        compiled: Callable[..., Any] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
        (result,) = dispatcher.overloads.values()
        entry.save(machine_code.extracted(result))
        return compiled

    def _source_hashes(self) -> list[bytes]:
        """Of its own file, and of those of the kernels and helpers that it may call."""
        hashes = {self._source_hash}
        for caller in (waiting := [self]):
            for value in list(caller._function.__globals__.values()):
                if issubclass(type(value), _Kernel) and value._source_hash not in hashes:
                    hashes.add(value._source_hash)
                    waiting.append(value)
        return sorted(hashes)


class _Intrinsic(_Kernel):
    @functools.cached_property
    def _numba_type_(self) -> Any:
        import numba.extending

        def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            values = (
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, numba.types.Array)
                else context.cast(builder, value, kind, numba.types.int64)
                for kind, value in zip(signature.args, arguments, strict=True)
            )
            self._function(builder, *values)

        typed = functools.wraps(self._function)(lambda typing, *kinds: (numba.types.void(*kinds), build))
        self._nested = numba.extending.intrinsic(typed)
        typing = numba.core.registry.cpu_target.typing_context
        typing.refresh()  # it learns of a new intrinsic only so
        return typing.resolve_value_type(self._nested)


def _type_of(value: Any) -> Hashable:
    """All that Numba would compile a value's use for."""
    if isinstance(value, np.ndarray):
        flags = value.flags.num
        return value.dtype, value.ndim, flags & _C_ORDER or flags & _FORTRAN_ORDER, flags & _ALIGNED_AND_WRITEABLE
    if isinstance(value, tuple):
        return type(value), *map(_type_of, value)
    kind = _SCALARS.get(type(value), type(value))
    if not issubclass(kind, np.number | np.bool_):
        raise TypeError(f"a kernel cannot take a {kind.__name__}")
    return cast(Hashable, kind)
