"""Makes Python functions into CUDA's entry points."""

import ctypes
import inspect
import sys
import threading
import traceback
from ctypes import c_size_t

from . import build, card

INVALID_VALUE, OUT_OF_MEMORY, NO_DEVICE, INVALID_HANDLE, NOT_READY, FAULT = 1, 2, 100, 400, 600, 700

chip = build.chip()
current_device = chip.device_of_thread
lock = threading.RLock()  # the card does one thing at a time
entry_points = {}


def guarded(function, *arguments):
    """Call `function`, and return what it does, or else the code of its error."""
    with lock:
        try:
            return function(*arguments) or 0
        except card.Refusal as refusal:
            return refusal.args[0]
        except BaseException as error:  # none can pass through C
            is_ours = not isinstance(error, card.Fault)
            card.faults.append(traceback.format_exc() if is_ours else str(error))
            print(f"Fault on the software card: {card.faults[-1]}", file=sys.stderr)
            return FAULT


def entry_point(function):
    """Offer `function` under its own name. A parameter with no C type is an address or a size."""
    parameters = inspect.signature(function).parameters.values()
    types = [c_size_t if each.annotation is each.empty else each.annotation for each in parameters]
    prototype = ctypes.CFUNCTYPE(c_size_t, *types)
    entry_points[function.__name__] = prototype(lambda *arguments: guarded(function, *arguments))
    return function


def put(address, value, kind=c_size_t):
    """Store a result where the caller has asked for it."""
    kind.from_address(address).value = value
