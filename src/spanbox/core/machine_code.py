"""Take a kernel's machine code out of Numba, and make it a function again without starting Numba.

This needs parts that are private to Numba: the compile result, and three small C modules that compiled code calls.
So it is done only for the releases and platforms on which it is tested.
"""

import ctypes
import functools
import importlib.machinery
import importlib.util
import itertools
import pickle
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

_KNOWN_NUMBA = ("0.68.",)
_numbers = itertools.count()


class MachineCode(NamedTuple):
    object_file: bytes
    entry: str  # the symbol of the function that Python calls
    environment: str  # that of the variable through which it finds its constants
    constants: list[Any]  # the dtypes of the arrays that it returns
    imports: list[str]  # the symbols that it needs


def can_link(numba_version: str) -> bool:
    """Numba's own linker differs from this one on other platforms: on Arm it keeps a kernel's sections in reach."""
    return numba_version.startswith(_KNOWN_NUMBA) and (sys.platform, platform.machine()) == ("linux", "x86_64")


def extracted(result: Any) -> MachineCode:
    """From a `CompileResult`."""
    module = result.library._final_module
    imports = [value.name for value in (*module.functions, *module.global_variables) if value.is_declaration]
    return MachineCode(
        result.library._get_compiled_object(),
        result.fndesc.llvm_cpython_wrapper_name,
        result.fndesc.env_name,
        list(result.environment.consts),
        imports,
    )


def linked(code: MachineCode, function: Callable[..., Any]) -> Callable[..., Any]:
    from llvmlite.binding import JITLibraryBuilder

    builder = JITLibraryBuilder().add_object_img(code.object_file).add_current_process()
    for name in _helpers().keys() & code.imports:
        builder.import_symbol(name, _helpers()[name])
    library = builder.export_symbol(code.entry).export_symbol(code.environment).link(_jit(), f"kernel{next(_numbers)}")
    functions = _extension("_dynfunc")
    environment = functions.Environment(function.__globals__)
    environment.consts.extend(code.constants)
    ctypes.c_void_p.from_address(library[code.environment]).value = id(environment)
    module = sys.modules[function.__module__]
    made = functions.make_function(module, function.__name__, "", library[code.entry], environment, library)
    return cast(Callable[..., Any], made)


@functools.cache
def numba_folder() -> str:
    spec = importlib.util.find_spec("numba")
    assert spec and spec.submodule_search_locations
    return spec.submodule_search_locations[0]


@functools.cache
def _jit() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding.create_lljit_compiler()


@functools.cache
def _helpers() -> dict[str, int]:
    """The addresses of Numba's run-time functions, by the names under which compiled code asks for them."""
    memory = _extension("core.runtime._nrt_python")
    memory.memsys_use_cpython_allocator()
    helpers = {name if name.startswith("_") else f"NRT_{name}": at for name, at in memory.c_helpers.items()}
    helpers |= {f"numba_{name}": at for name, at in _extension("_helperlib").c_helpers.items()}
    return helpers | {"numba_unpickle": cast(int, ctypes.cast(_UNPICKLE, ctypes.c_void_p).value)}


def _unpickled(address: int, size: int, _digest: int) -> Any:
    """Compiled code holds the classes of its results as pickles. Numba's own reader of them would import Numba."""
    return pickle.loads(ctypes.string_at(address, size))


_UNPICKLE = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(_unpickled)


@functools.cache
def _extension(name: str) -> Any:
    """One of Numba's C modules, without the package around it."""
    if (name_in_numba := f"numba.{name}") in sys.modules:
        return sys.modules[name_in_numba]
    folder = Path(numba_folder(), *name.split(".")[:-1])
    spec = importlib.machinery.PathFinder.find_spec(name_in_numba, [str(folder)])
    assert spec
    module = importlib.util.module_from_spec(spec)
    sys.modules.pop(name_in_numba, None)  # so that Numba, if it starts later, finds its package whole
    return module
