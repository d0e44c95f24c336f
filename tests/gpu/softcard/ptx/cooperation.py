"""The instructions that involve other lanes or wait for something, and so need fibres."""

from .syntax import address, bits, elements, identifier

WGMMA = ["mma_async", "sync", "aligned", "m64n128k16", "f32", "f16", "f16"]


def require(is_supported):
    if not is_supported:
        raise NotImplementedError("this form of the instruction")


def listed(operand):
    return ", ".join(map(bits, elements(operand)))


def unpack(array, operand):
    return " ".join(f"{identifier(r)} = {array}[{i}];" for i, r in enumerate(elements(operand)))


def barrier(op):
    if op.has("warp"):
        return f"sync_warp({bits(op.operands[0])});"
    if not op.has("red"):
        require(op.has("sync") and op.operands == ["0"])
        return "meet_block(0);"
    _, _, vote = op.operands
    if op.has("and"):
        return op.write(f"meet_block(!{bits(vote)}) == 0")
    return op.write(f"meet_block({bits(vote)}){' != 0' if op.has('or') else ''}")


def shuffle(op):
    value, _, in_range = op.operands[0].partition("|")
    arguments = ", ".join([op.modifiers[1].upper(), *map(bits, op.operands[1:])])
    code = f"u64 both = shuffle_warp({arguments}); {identifier(value)} = (u32)both;"
    return f"{code} {identifier(in_range)} = both >> 32;" if in_range else code


def vote(op):
    choice, mask = op.read(1, "pred"), bits(op.operands[2])
    if op.has("ballot"):
        return op.write(f"reduce_warp(OR, (u64){choice} << lane->number % 32, {mask})")
    reduction = {"any": "OR", "all": "AND"}[op.modifiers[1]]
    return op.write(f"reduce_warp({reduction}, {choice}, {mask})")


def reduce(op):
    require(op.type[0] != "f")
    return op.write(f"reduce_warp({op.modifiers[1].upper()}, {op.read(1)}, {bits(op.operands[2])})")


def load_matrices(op):
    require(op.has("m8n8") and op.has("shared") and not op.has("trans"))
    targets, line = op.operands
    call = f"load_matrices({len(elements(targets))}, {address(line)}, words);"
    return f"u32 words[4]; {call} {unpack('words', targets)}"


def multiply(op):
    require(op.modifiers[3:] == ["row", "col", "f32", "f16", "f16", "f32"])
    depth = {"m16n8k8": 8, "m16n8k16": 16}[op.modifiers[2]]
    fragments = ", ".join(f"{{{listed(operand)}}}" for operand in op.operands[1:])
    call = f"Fragments own = {{{fragments}}}; multiply_fragments({depth}, &own);"
    return f"{call} {unpack('own.c', op.operands[0])}"


def multiply_asynchronously(op):
    if op.has("fence"):
        return "sync_warp(~0u);"
    if op.has("commit_group"):
        return "commit_products();"
    if op.has("wait_group"):
        return f"await_products({op.operands[0]});"
    sums, a, b, *options = op.operands
    require(op.modifiers == WGMMA and options == ["1", "1", "1", "0", "0"])
    pointers = ", ".join(f"&{identifier(register)}" for register in elements(sums))
    return f"start_product((u64 *[]){{{pointers}}}, {bits(a)}, {bits(b)});"


def copy(op):
    if op.has("commit_group"):
        return "commit_copies();"
    if op.has("wait_group"):
        return f"await_copies({op.operands[0]});"
    if op.has("wait_all"):
        return "commit_copies(); await_copies(0);"
    to, source, size, *rest = op.operands
    arguments = f"{address(to)}, {address(source)}, {bits(size)}"
    if op.has("bulk"):
        (counter,) = rest
        return f"start_bulk_copy({arguments}, {address(counter)});"
    require(not rest)
    return f"start_copy({arguments});"


def memory_barrier(op):
    if op.has("init"):
        place, n_arrivals = op.operands
        return f"set_up_barrier({address(place)}, {bits(n_arrivals)});"
    if op.has("try_wait") and op.has("parity"):
        _, place, parity = op.operands
        return op.write(f"try_barrier({address(place)}, {bits(parity)})", "pred")
    state, place, *n_bytes = op.operands
    require(op.has("arrive") and state == "_" and bool(n_bytes) == bool(op.has("expect_tx")))
    return f"arrive_at_barrier({address(place)}, {bits(n_bytes[0]) if n_bytes else 0});"


TRANSLATORS = {
    "bar": barrier,
    "barrier": barrier,
    "shfl": shuffle,
    "vote": vote,
    "redux": reduce,
    "ldmatrix": load_matrices,
    "mma": multiply,
    "wgmma": multiply_asynchronously,
    "cp": copy,
    "mbarrier": memory_barrier,
}
