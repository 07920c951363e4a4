"""Portable SIMD vectors for numba kernels.

A vector holds `WIDTH` float, uint32 or boolean lanes. Python's operators work lane by lane, and
numbers are broadcast. LLVM splits a vector over whatever registers the CPU has, so vectorising is
certain, where a loop vectoriser gives up silently. Arrays are addressed by flat offsets, which
`NUMBA_BOUNDSCHECK=1` checks. The functions here exist only inside kernels.

A vector of one lane is a plain number with the same arithmetic, which is what a GPU thread holds.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias, cast

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

__all__ = [
    "REGISTER",
    "WIDTH",
    "Vector",
    "VectorType",
    "as_bits",
    "as_float",
    "box",
    "call_address",
    "count_ones",
    "first_lane",
    "fma",
    "gather",
    "item",
    "lane_bits",
    "lane_numbers",
    "load",
    "load_like",
    "narrow",
    "primitive",
    "splat",
    "sqrt",
    "store",
    "to_float",
    "trailing_zeros",
    "transpose_square",
    "where",
    "widen",
    "zeros",
]

Vector: TypeAlias = Any

WIDTH = 32

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
# Floats in a register. It sizes register tiles, and never changes a result.
REGISTER = 16 if "+avx512f" in _FEATURES else 8

_I32 = ir.IntType(32)
_ELEMENTS = {
    types.float32: ir.FloatType(),
    types.float64: ir.DoubleType(),
    types.uint32: _I32,
    types.boolean: ir.IntType(1),
}


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any, count: int = WIDTH) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")

    @property
    def llvm(self) -> Any:
        element = _ELEMENTS[self.dtype]
        return element if self.count == 1 else ir.VectorType(element, self.count)


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, vector.llvm)


register_model(VectorType)(_VectorModel)
_FLOATS = VectorType(types.float32)


class _Emitter:
    """One call's arguments, and the instructions that primitives share."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def operand(self, index: int, wanted: Any) -> Any:
        """An argument as the wanted type; a number fills every lane of a vector."""
        value, found = self.values[index], self.types[index]
        if found == wanted:
            return value
        if not isinstance(wanted, VectorType):
            return self.context.cast(self.builder, value, found, wanted)
        if isinstance(found, VectorType):
            resize = self.builder.fpext if wanted.dtype == types.float64 else self.builder.fptrunc
            return resize(value, wanted.llvm)
        if wanted.count == 1:
            return self.operand(index, wanted.dtype)
        blank = ir.Constant(wanted.llvm, None)
        first = self.builder.insert_element(blank, self.operand(index, wanted.dtype), _I32(0))
        return self.shuffle(first, blank, [0] * wanted.count)

    def shuffle(self, first: Any, second: Any, lanes: list[int]) -> Any:
        mask = ir.Constant(ir.VectorType(_I32, len(lanes)), lanes)
        return self.builder.shuffle_vector(first, second, mask)

    def address(self, index: int, kind: Any, offset: Any = None) -> Any:
        """A pointer to a `kind` in argument `index`, by default at the next argument's offset."""
        builder, memory = self.builder, self.values[index]
        offset = self.operand(index + 1, types.intp) if offset is None else offset
        if isinstance(self.types[index], types.Array):
            array = self.context.make_array(self.types[index])(self.context, builder, memory)
            memory = array.data
            if config.BOUNDSCHECK:
                last = builder.add(offset, offset.type(getattr(kind, "count", 1) - 1))
                for end in (offset, last):
                    outside = builder.icmp_unsigned(">=", end, array.nitems)
                    with builder.if_then(outside, likely=False):
                        self.context.call_conv.return_user_exc(builder, IndexError, ("offset",))
            if self.types[index].layout == "A":  # Evenly spaced values, such as a column.
                spacing = builder.extract_value(array.strides, self.types[index].ndim - 1)
                memory, offset = (
                    builder.bitcast(memory, cgutils.voidptr_t),
                    builder.mul(offset, spacing),
                )
        return builder.bitcast(builder.gep(memory, [offset]), kind.as_pointer())

    def read(self) -> Any:
        kind = self.context.get_value_type(self.result)
        return self.builder.load(self.address(0, kind), align=_alignment(kind))

    def call_pointer(self, arguments: list[Any]) -> None:
        """Call the function whose address is the first argument. It returns nothing."""
        shape = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
        self.builder.call(self.builder.inttoptr(self.values[0], shape.as_pointer()), arguments)

    def call(self, name: str, *operands: Any) -> Any:
        """Call an LLVM intrinsic that returns the type of its first operand."""
        kind = operands[0].type
        suffix = f"v{kind.count}f32" if isinstance(kind, ir.VectorType) else kind.intrinsic_name
        shape = ir.FunctionType(kind, [operand.type for operand in operands])
        module = self.builder.module
        function = cgutils.get_or_insert_function(module, shape, f"llvm.{name}.{suffix}")
        return self.builder.call(function, operands)


def _alignment(kind: Any) -> int | None:
    """A vector may start at any element; a number has its natural alignment."""
    return 1 if isinstance(kind, ir.VectorType) else None


def primitive(result: Callable[..., Any]) -> Callable[[Callable[[Any], Any]], Callable[..., Any]]:
    """Define a kernel function from its result type, given its arguments', and its instructions."""

    def define(emit: Callable[[Any], Any]) -> Callable[..., Any]:
        def function(*arguments: Any) -> Any:
            raise TypeError(f"{emit.__name__} exists only inside a compiled kernel")

        function.__name__, function.__doc__ = emit.__name__, emit.__doc__
        _register(function, result, emit, types.VarArg(types.Any))
        return function

    return define


def _register(function: Any, result: Any, emit: Callable[[Any], Any], *accepted: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = emit(_Emitter(context, builder, signature, values))
        return context.get_dummy_value() if signature.return_type == types.none else value

    if result is not None:
        type_callable(function)(lambda context: result)
    lower_builtin(function, *accepted)(lower)


def _widest(*operands: Any) -> Any:
    """The widest vector type among the operands; float32 if all are numbers."""
    vectors = [kind for kind in operands if isinstance(kind, VectorType)]
    return max(vectors, key=lambda kind: kind.dtype == types.float64, default=types.float32)


def _holding(dtype: Any, like: Any) -> Any:
    return VectorType(dtype, like.count) if isinstance(like, VectorType) else dtype


def _define_operator(name: str, on_floats: str | None, on_bits: str, compares: bool) -> None:
    def result(left: Any, right: Any) -> Any:
        kind = _widest(left, right)
        if not isinstance(kind, VectorType):
            return None
        return VectorType(types.boolean, kind.count) if compares else kind

    def emit(call: _Emitter) -> Any:
        kind = _widest(*call.types)
        is_float = isinstance(kind.dtype, types.Float)
        method = getattr(call.builder, str(on_floats) if is_float else on_bits)
        operands = call.operand(0, kind), call.operand(1, kind)
        return method(_COMPARISONS[name], *operands) if compares else method(*operands)

    for spelling in [name] if compares else [name, "i" + name.rstrip("_")]:
        function = getattr(operator, spelling)
        _register(function, result, emit, VectorType, VectorType)
        _register(function, None, emit, VectorType, types.Number)
        _register(function, None, emit, types.Number, VectorType)


_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}
_ARITHMETIC = {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", "udiv"),
    "and_": (None, "and_"),
    "or_": (None, "or_"),
    "xor": (None, "xor"),
    "lshift": (None, "shl"),
    "rshift": (None, "lshr"),
}
for _name in _COMPARISONS:
    _define_operator(_name, "fcmp_ordered", "icmp_unsigned", compares=True)
for _name, _instructions in _ARITHMETIC.items():
    _define_operator(_name, *_instructions, compares=False)


def _absolute(call: _Emitter) -> Any:
    if call.result.count > 1:
        return call.call("fabs", call.values[0])
    bits = call.builder.bitcast(call.values[0], _I32)  # NVIDIA's compiler has no `fabs`.
    return call.builder.bitcast(call.builder.and_(bits, _I32(2**31 - 1)), call.result.llvm)


_register(abs, lambda x: x if isinstance(x, VectorType) else None, _absolute, VectorType)


def _zeros(context: Any, count: Any) -> Any:
    if not isinstance(count, types.IntegerLiteral):
        return None
    kind = VectorType(types.float32, count.literal_value)
    return kind(count), lambda *_: ir.Constant(kind.llvm, None)


# `zeros(count)`: a float vector of any constant width, to accumulate in.
zeros = cast(Callable[[int], Vector], intrinsic(prefer_literal=True)(_zeros))


@primitive(lambda number: _FLOATS)
def splat(call: _Emitter) -> Any:
    """`splat(number)`: the number in every lane."""
    return call.operand(0, _FLOATS)


@primitive(lambda: _FLOATS)
def lane_numbers(call: _Emitter) -> Any:
    """`lane_numbers()`: 0.0, 1.0, 2.0 and so on."""
    return ir.Constant(_FLOATS.llvm, [float(lane) for lane in range(WIDTH)])


@primitive(lambda array, offset: VectorType(array.dtype))
def load(call: _Emitter) -> Any:
    """`load(array, offset)`: the `WIDTH` values from there on."""
    return call.read()


@primitive(lambda array, offset, like: _holding(array.dtype, like))
def load_like(call: _Emitter) -> Any:
    """`load_like(array, offset, like)`: one value or a vector, whichever `like` is."""
    return call.read()


@primitive(lambda array, offset: array.dtype)
def item(call: _Emitter) -> Any:
    """`item(array, offset)`: one value, without indexing's test for a negative offset."""
    return call.read()


@primitive(lambda array, offset, value: types.none)
def store(call: _Emitter) -> None:
    """`store(array, offset, value)`: write a number or a vector, converted to the array's type."""
    dtype, found = call.types[0].dtype, call.types[2]
    if isinstance(found, VectorType) and dtype == types.int8:
        value = call.builder.fptosi(call.values[2], ir.VectorType(ir.IntType(8), found.count))
    else:
        value = call.operand(2, _holding(dtype, found))
    call.builder.store(value, call.address(0, value.type), align=_alignment(value.type))


@primitive(lambda array, offset, indices: _widest(indices))
def gather(call: _Emitter) -> Any:
    """`gather(array, offset, indices)`: `array[offset + indices]`, for indices held as floats."""
    builder, offset, scalar = call.builder, call.operand(1, types.intp), ir.FloatType()

    def fetch(index: Any) -> Any:
        at = builder.add(offset, builder.fptosi(index, offset.type))
        return builder.load(call.address(0, scalar, at))

    indices = call.operand(2, call.result)
    if not isinstance(indices.type, ir.VectorType):
        return fetch(indices)
    values = ir.Constant(call.result.llvm, None)
    for lane in map(_I32, range(call.result.count)):
        values = builder.insert_element(values, fetch(builder.extract_element(indices, lane)), lane)
    return values


@primitive(lambda x: _holding(types.float64, x))
def widen(call: _Emitter) -> Any:
    """`widen(x)`: floats in float64. Arithmetic on two vectors is in the wider of their types."""
    return call.operand(0, call.result)


@primitive(lambda x: _holding(types.float32, x))
def narrow(call: _Emitter) -> Any:
    return call.operand(0, call.result)


@primitive(lambda a, b, c: _widest(a, b, c))
def fma(call: _Emitter) -> Any:
    """`fma(a, b, c)`: a·b + c in float32, as one instruction where the CPU has it."""
    return call.call("fmuladd", *(call.operand(index, call.result) for index in range(3)))


@primitive(lambda x: x)
def sqrt(call: _Emitter) -> Any:
    return call.call("sqrt", call.values[0])


def _choice_type(condition: Any, if_true: Any, if_false: Any) -> Any:
    if isinstance(condition, VectorType):
        return _widest(if_true, if_false, VectorType(types.float32, condition.count))
    return _widest(if_true, if_false)


@primitive(_choice_type)
def where(call: _Emitter) -> Any:
    """`where(condition, if_true, if_false)`, lane by lane."""
    options = call.operand(1, call.result), call.operand(2, call.result)
    return call.builder.select(call.values[0], *options)


@primitive(lambda x: VectorType(types.uint32, x.count))
def as_bits(call: _Emitter) -> Any:
    """`as_bits(x)`: the bit patterns of floats."""
    return call.builder.bitcast(call.values[0], call.result.llvm)


@primitive(lambda bits: VectorType(types.float32, bits.count))
def as_float(call: _Emitter) -> Any:
    """`as_float(bits)`: the floats with these bit patterns."""
    return call.builder.bitcast(call.values[0], call.result.llvm)


@primitive(lambda integers: VectorType(types.float32, integers.count))
def to_float(call: _Emitter) -> Any:
    """`to_float(integers)`: the floats nearest to integers below 2³¹."""
    return call.builder.sitofp(call.values[0], call.result.llvm)


@primitive(lambda x: types.float32)
def first_lane(call: _Emitter) -> Any:
    """`first_lane(x)`: that of a vector, or a number itself."""
    x = call.values[0]
    return call.builder.extract_element(x, _I32(0)) if isinstance(x.type, ir.VectorType) else x


@primitive(lambda condition: types.int64)
def lane_bits(call: _Emitter) -> Any:
    """`lane_bits(condition)`: an integer whose bit i is lane i."""
    packed = call.builder.bitcast(call.values[0], ir.IntType(call.types[0].count))
    return call.builder.zext(packed, ir.IntType(64))


@primitive(lambda bits: types.int64)
def trailing_zeros(call: _Emitter) -> Any:
    """`trailing_zeros(bits)`: the position of the lowest set bit."""
    return call.call("cttz", call.values[0], ir.IntType(1)(1))


@primitive(lambda bits: types.int64)
def count_ones(call: _Emitter) -> Any:
    return call.call("ctpop", call.values[0])


@primitive(lambda value: types.CPointer(value))
def box(call: _Emitter) -> Any:
    """`box(value)`: a pointer to a copy that lasts until the calling function returns.

    An array is seven words, so a tuple of many is far cheaper to pass this way.
    """
    return cgutils.alloca_once_value(call.builder, call.values[0])


@primitive(lambda address, arguments: types.none)
def call_address(call: _Emitter) -> None:
    """`call_address(address, (first, second, …))`: run a `Callback` of exactly these types."""
    call.call_pointer(cgutils.unpack_tuple(call.builder, call.values[1]))


@primitive(lambda source, at, stride, target, to, target_stride: types.none)
def transpose_square(call: _Emitter) -> None:
    """`transpose_square(source, offset, stride, target, offset, stride)`, `REGISTER` a side."""
    builder, row_type, half = call.builder, ir.VectorType(ir.FloatType(), REGISTER), REGISTER // 2

    def row_address(index: int, row: int) -> Any:
        start, stride = (call.operand(index + shift, types.intp) for shift in (1, 2))
        offset = builder.add(start, builder.mul(stride, stride.type(row)))
        return call.address(index, row_type, offset)

    rows = [builder.load(row_address(0, row), align=1) for row in range(REGISTER)]
    zipped = [lane // 2 + lane % 2 * REGISTER for lane in range(REGISTER)]
    # log₂(n) perfect shuffles rotate each value's (row, column) bits into (column, row).
    for _ in range(REGISTER.bit_length() - 1):
        rows = [
            call.shuffle(rows[row], rows[row + half], [lane + shift for lane in zipped])
            for row in range(half)
            for shift in (0, half)
        ]
    for row, values in enumerate(rows):
        builder.store(values, row_address(3, row), align=1)
