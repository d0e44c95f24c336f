"""Emits the way into a kernel: check the arguments from Python, let go of the GIL, and call it."""

from collections.abc import Callable
from typing import Any, get_args, get_origin, get_type_hints

import numba
from llvmlite import ir
from numba import types

from gknn.screens.cpu.native.emit import F64, I8, I32, I64, Builder, Value, address, call, load

OBJECT = I8.as_pointer()
SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Where NumPy's C interface keeps an array's fields, in words after the header of any object.
TYPE, DATA, N_AXES, SHAPE, DTYPE, FLAGS = -1, 0, 1, 2, 5, 6
C_ORDERED, ALIGNED, WRITABLE = 0x1, 0x100, 0x400
EQUAL = 2  # Py_EQ


def argument_types(function: Callable[..., Any]) -> dict[str, Any]:
    """Return Numba's type for each annotated parameter, or for each field of a named tuple."""
    hints = get_type_hints(function, include_extras=True)
    return {name: numba_type(hint) for name, hint in hints.items() if name != "return"}


def numba_type(hint: Any) -> Any:
    """Return what Numba calls the type that an annotation names."""
    if hint in SCALARS:
        return SCALARS[hint]
    if get_origin(hint) is tuple:
        return types.BaseTuple.from_types([*map(numba_type, get_args(hint))])
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types([*argument_types(hint).values()], hint)
    _, dtype, n_axes, *notes = get_args(hint)
    return types.Array(numba.from_dtype(dtype), n_axes, "C", readonly="read-only" in notes)


def entry_point(name: str, kinds: dict[str, Any], compiled: Any) -> ir.Module:
    """Return a module with the C function `int64 name(PyObject *arguments)`."""
    context = compiled.target_context
    module = context.create_module(name)
    function = ir.Function(module, ir.FunctionType(I64, [OBJECT]), name)
    b = Builder(function.append_basic_block())
    taker = Taker(context, b)
    labelled = {f"{parameter} of {name}": kind for parameter, kind in kinds.items()}
    values = taker.items(function.args[0], f"The arguments of {name}", labelled)

    state = taker.python("PyEval_SaveThread", OBJECT)
    status, result = context.call_internal_no_propagate(
        b, compiled.fndesc, compiled.signature, values
    )
    taker.python("PyEval_RestoreThread", ir.VoidType(), state)
    taker.require(status.is_ok, f"{name} was given arrays that do not fit.", "RuntimeError")
    kind = compiled.signature.return_type
    b.ret(I64(0) if kind == types.none else context.cast(b, result, kind, types.int64))
    return module


class Taker:
    """Emits the reading of Python's objects as Numba's values; one that is wrong is a TypeError."""

    def __init__(self, context: Any, b: Builder) -> None:
        self.context, self.b = context, b

    def take(self, given: Value, label: str, kind: Any) -> Value:
        if isinstance(kind, types.Array):
            return self.array(given, label, kind)
        if isinstance(kind, types.BaseTuple):
            names = getattr(kind, "fields", range(len(kind)))
            labelled = {f"{name} in {label}": each for name, each in zip(names, kind, strict=True)}
            return self.context.make_tuple(self.b, kind, self.items(given, label, labelled))
        if kind == types.boolean:
            value = self.b.icmp_signed(">", self.python("PyObject_IsTrue", I32, given), I32(0))
        elif kind == types.float64:
            value = self.python("PyFloat_AsDouble", F64, given)
        else:
            value = self.python("PyLong_AsLongLong", I64, given)
        is_fine = self.b.icmp_unsigned("==", self.python("PyErr_Occurred", OBJECT), OBJECT(None))
        self.require(is_fine, f"{label} must be a {kind}.")
        return value

    def items(self, given: Value, label: str, kinds: dict[str, Any]) -> list[Value]:
        size = self.python("PyTuple_Size", I64, given)
        is_whole = self.b.icmp_signed("==", size, I64(len(kinds)))
        self.require(is_whole, f"{label} must be a tuple of {len(kinds)}.")
        return [
            self.take(self.python("PyTuple_GetItem", OBJECT, given, I64(i)), *labelled)
            for i, labelled in enumerate(kinds.items())
        ]

    def array(self, given: Value, label: str, kind: Any) -> Value:
        b, context = self.b, self.context
        header = b.load(b.bitcast(self.symbol("header_bytes"), I64.as_pointer()))

        def field(word: int, of_type: ir.Type) -> Value:
            place = address(b, given, b.add(header, I64(8 * word)))
            return b.load(b.bitcast(place, of_type.as_pointer()))

        wanted = f"{'writable, ' * kind.mutable}C-ordered, {kind.ndim}-D array of {kind.dtype}"
        message = f"{label} must be a {wanted}."
        is_array = self.python("PyType_IsSubtype", I32, field(TYPE, OBJECT), self.symbol("ndarray"))
        self.require(b.icmp_signed(">", is_array, I32(0)), message)
        dtypes = field(DTYPE, OBJECT), self.symbol(str(kind.dtype))
        is_same = self.python("PyObject_RichCompareBool", I32, *dtypes, I32(EQUAL))
        flags = I32(C_ORDERED | ALIGNED | WRITABLE * kind.mutable)
        has_dtype = b.icmp_signed(">", is_same, I32(0))
        has_axes = b.icmp_signed("==", field(N_AXES, I32), I32(kind.ndim))
        has_flags = b.icmp_signed("==", b.and_(field(FLAGS, I32), flags), flags)
        self.require(b.and_(has_dtype, b.and_(has_axes, has_flags)), message)

        array = context.make_array(kind)(context, b)
        shape = [load(b, field(SHAPE, I64.as_pointer()), i) for i in range(kind.ndim)]
        strides = [I64(itemsize := context.get_abi_sizeof(array.data.type.pointee))]
        for length in shape[:0:-1]:
            strides.insert(0, b.mul(length, strides[0]))
        layout = {"shape": shape, "strides": strides, "itemsize": itemsize}
        context.populate_array(array, data=field(DATA, array.data.type), meminfo=None, **layout)
        return array._getvalue()

    def require(self, condition: Value, message: str, error: str = "TypeError") -> None:
        """Emit a return that raises `error`, unless `condition` holds."""
        with self.b.if_then(self.b.not_(condition), likely=False):
            text = self.context.insert_const_string(self.b.module, message)
            self.python("PyErr_SetString", ir.VoidType(), self.symbol(error), text)
            self.b.ret(I64(0))

    def python(self, name: str, result: ir.Type, *arguments: Value) -> Value:
        """Emit a call of one of `library.PYTHON_FUNCTIONS`."""
        return call(self.b, f"gknn_{name}", result, *arguments)

    def symbol(self, name: str) -> Value:
        """Emit the address of one of `library.PYTHON_OBJECTS`."""
        module, name = self.b.module, f"gknn_{name}"
        return module.globals.get(name) or ir.GlobalVariable(module, I8, name)
