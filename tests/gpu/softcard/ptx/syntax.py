"""One instruction of PTX, and the C for its operands."""

import re

TYPES = {"pred", "f16", "f32", "f64"} | {f"{kind}{n}" for kind in "bus" for n in (8, 16, 32, 64)}
ROUNDINGS = ("rm", "rp", "rz")  # besides the usual one, to nearest
VECTORS = {
    "tid": "lane->index",
    "ntid": "launch.block",
    "ctaid": "block_index",
    "nctaid": "launch.grid",
}
SPECIAL_REGISTERS = {
    "WARP_SZ": "32",
    "%laneid": "(lane->number % 32)",
    "%lanemask_lt": "low_ones(lane->number % 32)",
    **{f"%{name}.{x}": f"{c}[{i}]" for name, c in VECTORS.items() for i, x in enumerate("xyz")},
}


def identifier(name):
    """Return the C name of a register, a variable, a label or a function."""
    return "v_" + name.replace("%", "R").replace("$", "S")


def split(text):
    """Split at the commas that are outside brackets."""
    parts = re.findall(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,])+", text)
    return [part.strip() for part in parts if part.strip()]


def elements(operand):
    """Return the members of a list in brackets, or else the operand alone."""
    return split(operand[1:-1]) if operand[0] in "{(" else [operand]


def width(kind):
    """Return how many bits a type has."""
    return 8 if kind == "pred" else int(kind[1:])


def c_type(kind):
    return "u8" if kind == "pred" else kind.replace("b", "u")


def bits(operand):
    """Return an operand's raw bits."""
    if operand in SPECIAL_REGISTERS:
        return SPECIAL_REGISTERS[operand]
    if operand[0] == "!":
        return f"!{bits(operand[1:])}"
    if re.fullmatch(r"0[fFdD][0-9a-fA-F]{8,}", operand):
        return f"0x{operand[2:]}ull"
    if re.match(r"-?\d", operand):
        return f"{int(operand.rstrip('U'), 0) % 2**64}ull"
    return f"(u64){identifier(operand)}"


def address(operand):
    """Return the number that `[base+offset]` stands for."""
    base, _, offset = operand.strip("[]").partition("+")
    return f"{bits(base.strip())} + {int(offset or '0', 0)}"


class Instruction:
    """Such as `add.rn.f64 %fd3, %fd2, %fd1`: a name, modifiers that include types, and operands."""

    def __init__(self, text):
        opcode, _, rest = " ".join(text.split()).partition(" ")
        self.name, *self.modifiers = (part.split("::")[0] for part in opcode.split("."))
        self.operands = split(rest)
        self.types = [modifier for modifier in self.modifiers if modifier in TYPES]
        self.type = self.types[-1] if self.types else None

    def has(self, *choices):
        """Return the first of `choices` that is among the modifiers, if any is."""
        return next((choice for choice in choices if choice in self.modifiers), None)

    def read(self, position, kind=None):
        """Return the value of an operand, in the instruction's type or in `kind`."""
        kind, raw = kind or self.type, bits(self.operands[position])
        if self.has(*ROUNDINGS):
            raw = f"pinned({raw})"
        if kind == "pred":
            return f"({raw} != 0)"
        if kind[0] != "f":
            return f"(({c_type(kind)}){raw})"
        return f"as_f32(flushed({raw}))" if self._flushes(kind) else f"as_{kind}({raw})"

    def sources(self):
        """Return the values of all operands but the first."""
        return [self.read(position) for position in range(1, len(self.operands))]

    def write(self, value, kind=None):
        """Return the statement that stores `value` in the first operand."""
        kind, target = kind or self.type, identifier(self.operands[0])
        if kind[0] != "f":
            return f"{target} = ({c_type(kind)})({value});"
        if self.has("sat"):
            value = f"smaller(larger({value}, 0), 1)"
        raw = f"bits_of_{kind}({value})"
        if self._flushes(kind):
            raw = f"flushed({raw})"
        if mode := self.has(*ROUNDINGS):
            return f"set_rounding({mode.upper()}); {target} = pinned({raw}); set_rounding(RN);"
        return f"{target} = {raw};"

    def pointer(self, position, size):
        """Return a checked pointer to the `size` bytes that an operand addresses."""
        place = address(self.operands[position])
        if self.has("param", "const"):
            return f"(void *)({place})"
        return f"check_{self.has('global', 'shared', 'local') or 'generic'}({place}, {size})"

    def _flushes(self, kind):
        return kind == "f32" and self.has("ftz")
