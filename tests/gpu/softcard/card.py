"""What the card is, what it has counted and what has gone wrong. Tests may change all of it."""

import os
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field

# By compute capability: the shared memory of a multiprocessor, and the most for one block, in KiB.
SHARED = {75: (64, 64), 80: (164, 163), 86: (100, 99), 90: (228, 227), 120: (100, 99)}

CAPABILITY = int(os.environ.get("SOFTCARD_ARCH", "90"))
N_DEVICES = 2

is_visible = os.environ.get("CUDA_VISIBLE_DEVICES") != ""
memory_bytes = 1 << 30  # of each device
processors = 2  # so few that even small searches give each block several tiles
shared_bytes, block_shared_bytes = (kibibytes << 10 for kibibytes in SHARED[CAPABILITY])
fraction_bits = 24  # that the tensor cores keep of each term

faults = []  # a program may swallow an error, so whatever is left here fails the test or the run


class Fault(Exception):
    """The program has done what would crash a real card, or silently give garbage."""


class Refusal(Exception):
    """An error code that a real card would return too, and that a program may recover from."""


@dataclass
class Counts:
    """What the host has asked of the devices."""

    kernels: Counter = field(default_factory=Counter)  # by name; a sort or a product counts as one
    uploads: int = 0
    downloads: int = 0
    largest_download: int = 0  # in bytes
    device_copies: int = 0
    fills: int = 0  # memsets
    waits: int = 0  # the times that it has blocked on unfinished work

    @property
    def launches(self):
        return self.kernels.total()

    @property
    def copies(self):
        return self.uploads + self.downloads + self.device_copies


counts = Counts()


@contextmanager
def counting():
    """Yield the `Counts` of what is asked for inside the block, by any thread."""
    global counts
    counts = Counts()
    try:
        yield counts
    finally:
        counts = Counts()
