"""The instructions that load and store. Each function returns C for one `Instruction`."""

from .arithmetic import ON_INTEGERS
from .syntax import bits, c_type, elements, identifier, width


def load(op):
    targets, kind = elements(op.operands[0]), c_type(op.type).replace("f", "u")
    pointer = op.pointer(1, len(targets) * width(op.type) // 8)
    loads = (f"{identifier(t)} = at[{i}];" for i, t in enumerate(targets) if t != "_")
    return f"{kind} *at = {pointer}; {' '.join(loads)}"


def store(op):
    sources, kind = elements(op.operands[1]), f"u{width(op.type)}"
    pointer = op.pointer(0, len(sources) * width(op.type) // 8)
    stores = (f"at[{i}] = {bits(source)};" for i, source in enumerate(sources))
    return f"{kind} *at = {pointer}; {' '.join(stores)}"


def atomic(op):
    """No other lane runs in the middle of an instruction, so plain code is atomic."""
    first = 1 if op.name == "atom" else 0  # `red` returns nothing
    updates = ON_INTEGERS | {"exch": "{1}", "cas": "{0} == {1} ? {2} : {0}"}
    values = [op.read(position) for position in range(first + 1, len(op.operands))]
    new = updates[op.has(*updates)].format("old", *values)
    update = f"{c_type(op.type)} *at = {op.pointer(first, width(op.type) // 8)}, old = *at;"
    return f"{update} *at = {new}; {op.write('old') if first else ''}"


def convert_address(op):
    """A shared address is an offset. Every other kind is the host's own."""
    if not op.has("shared"):
        return op.write(op.read(1))
    if op.has("to"):
        return op.write(f"{op.read(1)} - (u64)shared_memory")
    return op.write(f"{op.read(1, 'u32')} + (u64)shared_memory")


TRANSLATORS = {
    "ld": load,
    "st": store,
    "atom": atomic,
    "red": atomic,
    "cvta": convert_address,
}
