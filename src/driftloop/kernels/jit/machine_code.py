"""A compiled kernel as data, and back again with no more work than running it needs.

Numba's own loading imports all that its compiler could use, SciPy's BLAS included, and parses
each function's bitcode. That is most of a second for a process that compiles nothing.
"""

from functools import cache, partial
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba.core.compiler import CompileResult
from numba.core.environment import Environment

# Serves for each of Numba's own functions that keeps no constants. Unpickling its real environment
# would import its module.
_EMPTY = Environment({})


class Packed(NamedTuple):
    name: str
    machine_code: bytes
    # Wanted only by a kernel that is compiled later, and calls this one.
    bitcode: bytes
    defines: list[str]
    needs: list[str]
    empty_environments: list[str]
    description: tuple[Any, ...]


def pack(result: Any) -> Packed:
    (name, _, (machine_code, bitcode)), *description, environments = result._reduce()
    empty = [e for e in environments if not e.consts and e.globals["__name__"].startswith("numba.")]
    description.append(tuple(e for e in environments if e not in empty))
    module = result.library._get_module_for_linking()
    defines: list[str] = []
    needs: list[str] = []
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.name.startswith("llvm."):
            (needs if symbol.is_declaration else defines).append(symbol.name)
    names = [environment.env_name for environment in empty]
    return Packed(name, machine_code, bitcode, defines, needs, names, tuple(description))


def unpack(context: Any, packed: Packed) -> Any:
    if not all(map(llvm.address_of_symbol, packed.needs)):
        context.refresh()
    context.codegen()._engine._defined_symbols.update(packed.defines)
    library = packed.name, "object", (packed.machine_code, _no_bitcode())
    result = CompileResult._rebuild(context, library, *packed.description)
    result.library._get_module_for_linking = cache(partial(llvm.parse_bitcode, packed.bitcode))
    for name in packed.empty_environments:
        context.codegen().set_env(name, _EMPTY)
    return result


@cache
def _no_bitcode() -> bytes:
    return bytes(llvm.parse_assembly("").as_bitcode())
