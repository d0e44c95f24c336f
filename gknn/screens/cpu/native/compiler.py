"""Compiles every kernel into one object file. Only the build imports this, and with it Numba.

Numba translates each function once for each list of argument types, into one shared module, and
neither optimises nor runs it. That module is then optimised whole, which takes a fraction of the
time. This uses Numba below its public interface, so the build pins its version.
"""

import pkgutil
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib import import_module
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core.codegen import AOTCPUCodegen
from numba.core.compiler import Flags, compile_extra
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from gknn.screens import cpu
from gknn.screens.cpu.native import emit, entry, language, target
from gknn.screens.cpu.native.emit import Builder, Value
from gknn.screens.cpu.native.isa import InstructionSet

_shared = AOTCPUCodegen("gknn").create_library("gknn")


@global_compiler_lock
def compile_all(isa: InstructionSet) -> tuple[list[str], bytes]:
    """Return the names of the entry points, and the object file."""
    _teach_numba()
    for name, function in language.KERNELS.items():
        kinds = entry.argument_types(function)
        _shared.add_ir_module(entry.entry_point(name, kinds, _translate(function, *kinds.values())))
    _shared.finalize()
    module = binding.parse_assembly(_shared.get_llvm_str())
    for value in [*module.functions, *module.global_variables]:
        if not value.is_declaration and value.name not in language.KERNELS:
            value.linkage = "internal"  # so that what is inlined or never used is dropped

    target.optimise(module, machine := target.machine(isa))
    return list(language.KERNELS), machine.emit_object(module)


@cache
def _translate(function: Callable[..., Any], *kinds: Any) -> Any:
    flags = Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"  # nothing is allocated, and 1 / 0 is infinity
    flags.forceinline = is_inlined = language.HELPERS.get(function, False)
    contexts = cpu_target.typing_context, cpu_target.target_context
    source = language.TWINS.get(function, function)
    result = compile_extra(*contexts, source, kinds, None, flags, {}, library=_shared)
    if function in language.HELPERS and not is_inlined:
        _shared.get_function(result.fndesc.mangled_name).add_function_attribute("noinline")
    return result


def _teach_numba() -> None:
    """Import every kernel, and tell Numba of all that `language` has noted."""
    for module in pkgutil.walk_packages(cpu.__path__, f"{cpu.__name__}."):
        import_module(module.name)
    for function in language.HELPERS:
        _define(function, partial(_type_helper, function), partial(_lower_helper, function))
    for function in language.CONSTANTS:
        _define(function, partial(_type_constant, function()), partial(_lower_constant, function()))
    for function, returns in language.EMITTERS.items():
        _define(function, partial(_type_emitter, returns), partial(_lower_emitter, function))
    for function, switch in language.SWITCHES.items():
        _define(function, partial(_type_switch, switch), partial(_lower_switch, switch))


def _define(function: Callable[..., Any], typer: Callable[..., Any], lower: Any) -> None:
    """Give `function` the signature `typer(context, kinds)`, and the instructions of `lower`."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, kinds: Sequence[Any], _: Any) -> Any:
            return typer(self.context, [types.unliteral(kind) for kind in kinds])

    infer_global(function, types.Function(Template))
    lower_builtin(function, types.VarArg(types.Any))(lambda *arguments: lower(*arguments))


def _type_helper(function: Any, _: Any, kinds: list[Any]) -> Any:
    return _translate(function, *kinds).signature


def _lower_helper(function: Any, context: Any, b: Builder, signature: Any, values: Any) -> Value:
    return context.call_internal(b, _translate(function, *signature.args).fndesc, signature, values)


def _type_constant(value: Any, *_: Any) -> Any:
    return numba.typeof(value)()


def _lower_constant(value: Any, context: Any, b: Builder, signature: Any, _: Any) -> Value:
    return context.get_constant_generic(b, signature.return_type, value)


def _type_emitter(returns: Any, _: Any, kinds: list[Any]) -> Any:
    def widened(kind: Any) -> Any:
        if isinstance(kind, types.Integer):
            return types.int64
        return types.float64 if isinstance(kind, types.Float) else kind

    result = types.none if returns is None else entry.numba_type(returns)
    return result(*map(widened, kinds))


def _lower_emitter(function: Any, context: Any, b: Builder, signature: Any, values: Any) -> Value:
    def handed_over(kind: Any, value: Value) -> Any:
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, b, value)
            pointer = array.data
            pointer.length = b.extract_value(array.shape, 0)
            return pointer
        if isinstance(kind, types.Function):
            return lambda *floats: _call(context, b, kind, [types.float64] * len(floats), floats)
        return value

    result = function(b, *map(handed_over, signature.args, values))
    return context.get_dummy_value() if result is None else result


def _type_switch(switch: language.Switch, context: Any, kinds: list[Any]) -> Any:
    passed = [types.int64] * switch.passes_value + kinds[1:]
    first = context.resolve_value_type(next(iter(switch.cases.values())))
    return context.resolve_function_type(first, passed, {}).return_type(types.int64, *kinds[1:])


def _lower_switch(
    switch: language.Switch, context: Any, b: Builder, signature: Any, values: Any
) -> Value:
    def emit_case(case: int) -> Value:
        function = context.typing_context.resolve_value_type(switch.cases[case])
        first = 0 if switch.passes_value else 1
        kinds, passed = signature.args[first:], [emit.I64(case), *values[1:]][first:]
        return _call(context, b, function, kinds, passed)

    return emit.switch(b, values[0], switch.cases, emit_case)


def _call(context: Any, b: Builder, function: Any, kinds: Any, values: Any) -> Value:
    signature = context.typing_context.resolve_function_type(function, tuple(kinds), {})
    return context.get_function(function, signature)(b, values)
