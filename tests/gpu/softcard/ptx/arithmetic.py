"""The instructions that compute on registers. Each function returns C for one `Instruction`."""

from .syntax import bits, c_type, elements, identifier, width

# An approximate instruction gets the exact result, which is within its tolerance.
ON_FLOATS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "fma": "__builtin_fma{f}({0}, {1}, {2})",
    "neg": "-{0}",
    "abs": "__builtin_fabs{f}({0})",
    "copysign": "__builtin_copysign{f}({1}, {0})",
    "rcp": "1 / {0}",
    "sqrt": "__builtin_sqrt{f}({0})",
    "rsqrt": "1 / __builtin_sqrt({0})",
    "ex2": "__builtin_exp2({0})",
    "lg2": "__builtin_log2({0})",
}
ON_INTEGERS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "div": "{1} ? {0} / {1} : -1",
    "rem": "{1} ? {0} % {1} : -1",
    "neg": "-{0}",
    "abs": "{0} < 0 ? -{0} : {0}",
    "max": "{0} > {1} ? {0} : {1}",
    "min": "{0} < {1} ? {0} : {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "popc": "__builtin_popcountll({0})",
    "clz": "leading_zeros({0}, {width})",
    "brev": "reversed_bits({0}, {width})",
    "prmt": "permuted_bytes({0}, {1}, {2})",
}
# Those that end in "u" also hold for a NaN.
COMPARISONS = {
    "eq": "{0} == {1}",
    "ne": "({0} < {1}) | ({0} > {1})",
    **dict.fromkeys(["lt", "lo"], "{0} < {1}"),
    **dict.fromkeys(["le", "ls"], "{0} <= {1}"),
    **dict.fromkeys(["gt", "hi"], "{0} > {1}"),
    **dict.fromkeys(["ge", "hs"], "{0} >= {1}"),
    "equ": "!({0} < {1} || {0} > {1})",
    "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})",
    "leu": "!({0} > {1})",
    "gtu": "!({0} <= {1})",
    "geu": "!({0} < {1})",
    "num": "{0} == {0} && {1} == {1}",
    "nan": "{0} != {0} || {1} != {1}",
}
TESTS = {
    "finite": "__builtin_isfinite({0})",
    "infinite": "__builtin_isinf({0}) != 0",
    "number": "{0} == {0}",
    "notanumber": "{0} != {0}",
}
TO_WHOLE_NUMBERS = {"rzi": "trunc", "rni": "rint", "rmi": "floor", "rpi": "ceil"}


def compute(op):
    """Translate any instruction that has no function of its own."""
    if op.type[0] == "f":
        return on_floats(op)
    if op.name in ("mul", "mad", "madc"):
        return multiply(op)
    if op.name in ("addc", "subc") or op.has("cc"):
        return with_carry(op, *op.sources())
    if (op.name, op.type) == ("not", "pred"):
        return op.write(f"!{op.read(1)}")
    return op.write(ON_INTEGERS[op.name].format(*op.sources(), width=width(op.type)))


def on_floats(op):
    if op.name in ("max", "min"):
        value, *others = op.sources()
        for other in others:
            value = f"{'larger' if op.name == 'max' else 'smaller'}({value}, {other})"
        return op.write(value)
    return op.write(ON_FLOATS[op.name].format(*op.sources(), f="f" if op.type == "f32" else ""))


def multiply(op):
    size = width(op.type)
    double = f"{op.type[0]}{2 * size}"
    product, kind = f"({double}){op.read(1)} * {op.read(2)}", op.type
    if op.has("wide"):
        kind = double
    elif op.has("hi"):
        product = f"{product} >> {size}"
    else:
        product = f"{op.read(1)} * {op.read(2)}"
    if op.name == "mul":
        return op.write(product, kind)
    if op.name == "madc" or op.has("cc"):
        return with_carry(op, f"({product})", op.read(3))
    return op.write(f"({product}) + {op.read(3, kind)}", kind)


def with_carry(op, a, b):
    size, sign = width(op.type), "-" if op.name.startswith("sub") else "+"
    carry_in = "carry" if op.name.endswith("c") else "0"
    carry_out = f"carry = total >> {size} & 1;" if op.has("cc") else ""
    total = f"(u128)(u{size}){a} {sign} (u{size}){b} {sign} {carry_in}"
    return f"u128 total = {total}; {carry_out} {op.write('total')}"


def shift(op):
    value, count, size = op.read(1), op.read(2, "u32"), width(op.type)
    if op.name == "shr" and op.type[0] == "s":
        return op.write(f"{value} >> ({count} < {size} ? {count} : {size - 1})")
    return op.write(f"{count} < {size} ? {value} {'<<' if op.name == 'shl' else '>>'} {count} : 0")


def funnel_shift(op):
    low, high, count = op.sources()
    count = f"({count} & 31)" if op.has("wrap") else f"({count} < 32 ? {count} : 32)"
    both = f"((u64){high} << 32 | {low})"
    return op.write(f"{both} << {count} >> 32" if op.has("l") else f"{both} >> {count}")


def extract_field(op):
    value, start, length = op.read(1), op.read(2, "u8"), op.read(3, "u8")
    if op.type[0] == "s":
        return op.write(f"(s64)((u64){value} >> {start} << (64 - {length})) >> (64 - {length})")
    return op.write(f"(u64){value} >> {start} & low_ones({length})")


def insert_field(op):
    field, base, start, length = op.read(1), op.read(2), op.read(3, "u8"), op.read(4, "u8")
    mask = f"(low_ones({length}) << {start})"
    return op.write(f"({base} & ~{mask}) | ((u64){field} << {start} & {mask})")


def find_highest_bit(op):
    value, size = op.read(1), width(op.type)
    if op.type[0] == "s":
        value = f"({value} < 0 ? ~{value} : {value})"
    zeros = f"leading_zeros({value}, {size})"
    found = zeros if op.has("shiftamt") else f"{size - 1} - {zeros}"
    return op.write(f"{value} ? {found} : -1", "u32")


def compare(op):
    a, b = op.sources()
    holds = COMPARISONS[op.modifiers[0]].format(a, b)
    if op.name == "setp":
        return op.write(holds, "pred")
    kind = op.types[0]
    return op.write(f"({holds}) ? {1 if kind[0] == 'f' else -1} : 0", kind)


def classify(op):
    return op.write(TESTS[op.modifiers[0]].format(f"(f64){op.read(1)}"), "pred")


def select(op):
    target, a, b, condition = op.operands
    return f"{identifier(target)} = {bits(condition)} ? {bits(a)} : {bits(b)};"


def move(op):
    """Copy bits; either side may be a vector of narrower registers."""
    targets, sources = map(elements, op.operands)
    if op.type == "pred":
        return op.write(op.read(1))
    size = width(op.type) // len(sources)
    whole = " | ".join(f"(u64)(u{size}){bits(s)} << {size * i}" for i, s in enumerate(sources))
    if len(targets) == 1:
        return f"{identifier(targets[0])} = {whole};"
    size = width(op.type) // len(targets)
    parts = ((identifier(t), size * i) for i, t in enumerate(targets) if t != "_")
    return f"u64 whole = {whole};" + "".join(f"{t} = (u{size})(whole >> {n});" for t, n in parts)


def convert(op):
    to, source = op.types
    value = op.read(1, source)
    if rounding := op.has(*TO_WHOLE_NUMBERS):
        value = f"__builtin_{TO_WHOLE_NUMBERS[rounding]}({value})"
    if source[0] != "f" or to[0] == "f":
        return op.write(f"({c_type(to)}){value}", to)
    # A float is clamped to an integer's range. What a NaN becomes depends on both types.
    size = width(to)
    least, most = (0, 2**size - 1) if to[0] == "u" else (-(2 ** (size - 1)), 2 ** (size - 1) - 1)
    nan = 2 ** (size - 1) if size == 64 or source == "f64" else 0
    clamped = f"x <= {least}.0 ? {least % 2**64}ull : x >= {most}.0 ? {most}ull : ({to})x"
    return f"f64 x = {value}; " + op.write(f"x != x ? {nan}ull : {clamped}", to)


TRANSLATORS = {
    "shl": shift,
    "shr": shift,
    "shf": funnel_shift,
    "bfe": extract_field,
    "bfi": insert_field,
    "bfind": find_highest_bit,
    "set": compare,
    "setp": compare,
    "testp": classify,
    "selp": select,
    "mov": move,
    "cvt": convert,
}
