"""A module's structure: its variables, its functions and their flow of control."""

import re

from . import arithmetic, cooperation, memory
from .syntax import Instruction, bits, elements, identifier, split, width

IGNORED = re.compile(r"//.*|^\s*\.(version|target|address_size|file|loc)\b.*|\.pragma.*?;", re.M)
FUNCTION = re.compile(
    r"""\s*(?P<linkage>(\.(visible|weak|extern)\s+)*) \.(?P<kind>entry|func) \s*
    (\.attribute\([^)]*\))? \s* (\((?P<result>[^)]*)\))? \s* (?P<name>[\w$]+) \s*
    (\((?P<parameters>[^)]*)\))? (?P<directives>[^{;]*) (?P<end>[{;])""",
    re.VERBOSE,
)
VARIABLE = re.compile(
    r"""\.(?P<space>reg|param|local|shared|global|const) \s* (\.align\s\d+)? \s* \.(?P<type>\w+) \s*
    (\.ptr \s* (\.(global|shared|const|local))? \s* \.align\s\d+)? \s*
    (?P<names>[^=\[]*[^=\[\s]) \s* (\[(?P<count>\d*)\])? \s* (=\s*(?P<values>.*))?""",
    re.VERBOSE | re.DOTALL,
)
TOKEN = re.compile(r"\s*(?:(?P<brace>[{}])|(?P<label>[\w$]+):(?!:)|(?P<statement>[^;]*);)")
PROLOGUE = """#include "chip.h"
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));"""


def call(op):
    """The result, like each argument, is a variable that is passed by its address."""
    (function,) = (operand for operand in op.operands if operand[0] != "(")
    variables = [name for group in op.operands if group[0] == "(" for name in elements(group)]
    return f"{identifier(function)}({', '.join(map(identifier, variables))});"


TRANSLATORS = {
    "bra": lambda op: f"goto {identifier(op.operands[0])};",
    "call": call,
    "ret": lambda op: "return;",
    "trap": lambda op: 'fault("a trap");',
    "fence": lambda op: "",
    "membar": lambda op: "",
    **arithmetic.TRANSLATORS,
    **memory.TRANSLATORS,
    **cooperation.TRANSLATORS,
}


def translate(ptx):
    """Return C that defines a `Kernel`, called `kernel_<name>`, for each entry of `ptx`."""
    return Module(IGNORED.sub("", ptx).strip()).translate()


def size_of(variable):
    return int(variable["count"] or 1) * width(variable["type"]) // 8


class Module:
    """Reads PTX from start to end, and writes lines of C."""

    def __init__(self, text):
        self.text, self.position, self.lines = text, 0, []
        self.shared_bytes = 0  # static; the dynamic memory comes after
        self.entries = []  # each one's header, and the sizes of its parameters
        self.needing_fibres, self.calling = set(), set()  # names of functions

    def translate(self):
        while self.position < len(self.text):
            if header := self.take(FUNCTION):
                self.function(header)
            else:
                end = self.text.index(";", self.position)
                self.declare(self.text[self.position : end].strip())
                self.position = end + 1
        for header, sizes in self.entries:
            self.export(header, sizes)
        return "\n".join([PROLOGUE, f"#define STATIC_SHARED {self.shared_bytes}", *self.lines])

    def take(self, pattern):
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match

    def declare(self, text, function=None):
        variable = VARIABLE.search(text)
        space, name = variable["space"], identifier(variable["names"])
        if space == "reg":
            self.lines.append(f"u64 {', '.join(map(identifier, registers(variable['names'])))};")
        elif space == "shared" and ".extern" in text:
            self.lines.append(f"enum {{ {name} = STATIC_SHARED }};")
        elif space == "shared":
            self.lines.append(f"enum {{ {name} = {self.shared_bytes} }};")
            self.shared_bytes += -(-size_of(variable) // 16) * 16
        else:
            array = f"_Alignas(16) u{width(variable['type'])} {name}[{variable['count'] or 1}]"
            if variable["values"]:
                array += f" = {{{cooperation.listed(variable['values'])}}}"
            self.lines.append(f"{array};" if function else f"static {array};")
        if space == "local":
            which = int(function["kind"] == "func")
            self.lines.append(
                f"lane->local_memory[{which}] = (Range){{(u64){name}, sizeof {name}}};"
            )

    def function(self, header):
        declared = split(header["result"] or "") + split(header["parameters"] or "")
        parameters = [VARIABLE.search(text) for text in declared]
        pointers = ", ".join(f"void *{identifier(each['names'])}" for each in parameters)
        self.lines.append(f"static void {identifier(header['name'])}({pointers})")
        if ".extern" in header["linkage"]:
            self.lines.append(f'{{ fault("a call to {header["name"]}"); }}')
        elif header["end"] == ";":
            self.lines.append(";")
        else:
            self.lines.append("{ u64 carry = 0;")
            self.block(header)
            self.lines.append("}")
        if header["kind"] == "entry":
            self.entries.append((header, [size_of(each) for each in parameters]))

    def block(self, function):
        """Translate up to the closing brace. As in PTX, labels are local to their block."""
        start = len(self.lines)
        self.lines.append("{")
        while (token := self.take(TOKEN))["brace"] != "}":
            statement = (token["statement"] or "").strip()
            if token["brace"]:
                self.block(function)
            elif token["label"]:
                self.lines[start] += f" __label__ {identifier(token['label'])};"
                self.lines.append(f"{identifier(token['label'])}:;")
            elif statement.startswith("."):
                self.declare(statement, function)
            elif statement:
                self.instruction(statement, function)
        self.lines.append("}")

    def instruction(self, text, function):
        guard, rest = re.fullmatch(r"(?:@(\S+)\s+)?(.*)", text, re.DOTALL).groups()
        op = Instruction(rest)
        try:
            code = TRANSLATORS.get(op.name, arithmetic.compute)(op)
        except (LookupError, TypeError, ValueError, NotImplementedError) as error:
            raise NotImplementedError(f"The software card cannot run `{text}`.") from error
        self.lines.append(f"if ({bits(guard)}) {{ {code} }}" if guard else f"{{ {code} }}")
        if op.name in cooperation.TRANSLATORS:
            self.needing_fibres.add(function["name"])
        elif op.name == "call":
            self.calling.add(function["name"])

    def export(self, header, sizes):
        name = header["name"]
        arguments = ", ".join(f"arguments[{i}]" for i in range(len(sizes)))
        needs_fibres = name in self.needing_fibres or (name in self.calling and self.needing_fibres)
        bound = re.search(r"\.maxntid (\d+)", header["directives"])
        self.lines.append(
            f"static void run_{name}(void **arguments) {{ {identifier(name)}({arguments}); }}\n"
            f"const Kernel kernel_{name} = {{run_{name}, __ehdr_start, _end, "
            f"{int(bool(needs_fibres))}, {bound[1] if bound else 1024}, "
            f"STATIC_SHARED, {len(sizes)}, {{{', '.join(map(str, sizes))}}}}};"
        )


def registers(names):
    """Spell out a declaration such as `%r<3>, over`."""
    for name in split(names):
        stem, _, count = name.rstrip(">").partition("<")
        yield from (f"{stem}{i}" for i in range(int(count))) if count else [stem]
