"""How a function over a processor's vectors is given its type and its machine code."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

INDEX = ir.IntType(32)
_SIGNATURES: dict[Any, list[tuple[Any, Any]]] = {}


class SimdVector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, element: Any, width: int) -> None:
        self.llvm = ir.VectorType(element, width)
        super().__init__(name)


register_model(SimdVector)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _fits(given: Any, kind: Any) -> bool:
    if kind is types.Array:
        return isinstance(given, kind) and given.ndim == 1 and given.layout == "C"
    return isinstance(given, kind) if isinstance(kind, type) else bool(given == kind)


def code_of(function: Any, result: Any, *kinds: Any) -> Callable[[Any], None]:
    """Register `emit(builder, *values)` as the code of `function`.

    Arrays arrive as pointers. A `types.Float` arrives spread over as many doubles as the result.
    """
    signatures = _SIGNATURES.setdefault(function, [])
    signatures.append((kinds, result))

    def typer(*given: Any) -> Any:
        return next((r for kinds, r in signatures if all(map(_fits, given, kinds))), None)

    if len(signatures) == 1:
        # Numba reads the number of arguments from the typer's signature.
        typers = [lambda a: typer(a), lambda a, b: typer(a, b), lambda a, b, c: typer(a, b, c)]
        type_callable(function)(lambda context: typers[len(kinds) - 1])

    def unwrap(context: Any, builder: Any, kind: Any, given: Any, value: Any) -> Any:
        if kind is types.Array:
            return context.make_array(given)(context, builder, value).data
        if kind is types.Integer:
            return context.cast(builder, value, given, types.int64)
        if kind is types.Float:
            double = context.cast(builder, value, given, types.float64)
            return vector_of(builder, [double] * result.llvm.count)
        return value

    def register(emit: Callable[..., Any]) -> None:
        @lower_builtin(function, *kinds)  # type: ignore[untyped-decorator]
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            values = [
                unwrap(context, builder, *argument)
                for argument in zip(kinds, signature.args, arguments, strict=True)
            ]
            value = emit(builder, *values)
            return context.get_dummy_value() if result is types.none else value

    return register


def vector_of(builder: Any, values: list[Any]) -> Any:
    vector = ir.VectorType(values[0].type, len(values))(ir.Undefined)
    for index, value in enumerate(values):
        vector = builder.insert_element(vector, value, INDEX(index))
    return vector


def address(builder: Any, data: Any, start: Any, width: int) -> Any:
    """Of `width` elements of an array, as one vector."""
    kind = ir.VectorType(data.type.pointee, width)
    return builder.bitcast(builder.gep(data, [start]), kind.as_pointer())


def load_strided(builder: Any, data: Any, start: Any, stride: Any, width: int) -> Any:
    first = builder.gep(data, [start])
    places = [builder.mul(stride, stride.type(index)) for index in range(width)]
    return vector_of(builder, [builder.load(builder.gep(first, [place])) for place in places])


def llvm_function(name: str) -> Callable[..., Any]:
    def emit(builder: Any, vector: Any) -> Any:
        kind = vector.type
        full_name = f"llvm.{name}.v{kind.count}{kind.element.intrinsic_name}"
        function = builder.module.declare_intrinsic(full_name, (), ir.FunctionType(kind, [kind]))
        return builder.call(function, [vector])

    return emit
