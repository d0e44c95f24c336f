"""The software card catches what it is there to catch, and counts what it is asked to do."""

import subprocess
import sys

import numpy as np
import pytest

from . import softcard
from .fixtures import HAS_GPU

KERNELS = r"""
extern "C" {
__global__ void poke(int* values, int place) { values[place] = 1; }
__global__ void poke_askew(char* values, int place) { *(int*)(values + place) = 1; }

__global__ void poke_shared(int* values, int place) {
    __shared__ volatile int own[8];
    own[place] = 1;
}

__global__ void poke_local(int* values, int place) {
    volatile int own[8];
    own[place] = 1;
}

__global__ void part_ways(int* values, int place) {
    if (threadIdx.x < place) __syncthreads();
    else *values = __ballot_sync(~0u, 1);
}

__global__ void swap_warps(int* values, int with_barrier) {
    __shared__ volatile int own[64];
    own[threadIdx.x] = 1;
    if (with_barrier) __syncthreads();
    values[threadIdx.x] = own[threadIdx.x ^ 32];
}

#if __CUDA_ARCH__ >= 800
__global__ void copy_early(int* values, int) {
    __shared__ volatile int own;
    const unsigned to = __cvta_generic_to_shared((int*)&own);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: "r"(to), "l"(values) : "memory");
    values[1] = own;
    asm volatile("cp.async.wait_all;" ::: "memory");
    values[2] = own;
}
#endif
}
"""


@pytest.fixture
def run(cupy, card):
    """Launch one block of a kernel, and wait for it."""

    def run(name, values, number, threads=1):
        kernel = cupy.RawModule(code=KERNELS).get_function(name)
        kernel((1,), (threads,), (values, np.int32(number)))
        cupy.cuda.Device().synchronize()
        return values.tolist()

    return run


def assert_fault(words, function, *arguments):
    with pytest.raises((RuntimeError, TypeError), match=words):
        function(*arguments)
    assert len(softcard.take_faults()) == 1


@pytest.mark.parametrize(
    ("kernel", "good", "bad", "words"),
    [
        ("poke", 4, 5, "outside every allocation"),
        ("poke", 0, -1, "outside every allocation"),
        ("poke_askew", 4, 2, "misaligned"),
        ("poke_shared", 7, 1000, "outside shared memory"),
        ("poke_local", 7, 8, "outside local memory"),
        ("part_ways", 32, 5, "deadlock"),
    ],
)
def test_a_kernel_that_goes_wrong_is_an_error(cupy, run, kernel, good, bad, words):
    values = cupy.zeros(5, np.int32)
    run(kernel, values, good, 32)
    assert_fault(words, run, kernel, values, bad, 32)


def test_a_kernel_cannot_reach_the_other_device(cupy, run, two_devices):
    with two_devices[1]:
        values = cupy.zeros(1, np.int32)
        assert run("poke", values, 0) == [1]
    assert_fault("on another device", run, "poke", values, 0)


def test_a_copy_is_checked_too(cupy, card):
    values, host = cupy.zeros(5, np.int32), np.zeros(6, np.int32)
    assert_fault("outside every allocation", values.data.copy_to_host, host.ctypes.data, 24)


def test_the_arguments_of_a_raw_kernel_are_checked(cupy, card):
    poke, values = cupy.RawKernel(KERNELS, "poke"), cupy.zeros(4, np.int32)
    for arguments in [(values,), (values, np.int64(0)), (values[::2], np.int32(0))]:
        assert_fault("takes arguments", poke, (1,), (1,), arguments)


def test_a_missing_barrier_shows(cupy, run):
    values = cupy.zeros(64, np.int32)
    assert run("swap_warps", values, True, 64).count(1) == 64
    assert run("swap_warps", values, False, 64).count(1) == 32


def test_a_copy_into_shared_memory_lands_only_when_awaited(cupy, card, run):
    if card.CAPABILITY < 80:
        pytest.skip("this GPU has no such copy")
    assert run("copy_early", cupy.full(3, 5, np.int32), 0) == [5, 0x7B7B7B7B, 5]


def test_work_on_another_stream_lands_only_when_awaited(cupy, card):
    values, side = cupy.zeros(1), cupy.cuda.Stream(non_blocking=True)
    side.wait_event(cupy.cuda.get_current_stream().record())
    pinned = np.ndarray(1, float, cupy.cuda.alloc_pinned_memory(8))
    pinned[0] = 1
    values.set(pinned, side)
    assert values.item() == 0
    pinned[0] = 2  # too soon
    cupy.cuda.get_current_stream().wait_event(side.record())
    assert values.item() == 2


def test_a_side_stream_can_overtake_the_default_one(cupy, card):
    values, side = cupy.asarray([1.0]), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    copy = values.copy()
    values.set(np.array([2.0]), side)
    side.synchronize()
    assert copy.item() == 2


def test_new_memory_is_garbage_and_runs_out(cupy, card):
    cupy.zeros(3)
    assert np.isnan(cupy.empty(3).get()).all()
    with pytest.raises(MemoryError):
        cupy.empty(card.memory_bytes + 1, np.uint8)


def test_float32_subnormals_are_flushed_as_cupy_asks(cupy):
    assert cupy.asarray(np.float32([1e-40])).astype(np.float64).item() == 0


def test_work_is_counted(cupy, card):
    with card.counting() as counts:
        values = cupy.asarray([1.0, 2.0])
        values.data.copy_from_device_async((values + values + values).data, values.nbytes)
        assert values.tolist() == [3, 6]
        cupy.cuda.Device().synchronize()  # with nothing to wait for
    values + values
    assert (counts.launches, counts.waits) == (2, 1)
    assert (counts.uploads, counts.device_copies, counts.downloads, counts.copies) == (1, 1, 1, 3)


def python(code):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, env=softcard.environment(), capture_output=True, text=True)


def test_a_script_keeps_its_exit_code(card):
    done = python(
        "import sys; assert 'cupy' not in sys.modules\n"
        "import cupy; kept = cupy.arange(4), cupy.cuda.Stream(), cupy.cuda.Event()\n"
        "sys.exit(kept[0][3].item())"
    )
    assert (done.returncode, done.stderr) == (3, "")


def test_a_fault_that_nobody_waits_for_fails_a_script(card):
    done = python(
        f"import cupy; poke = cupy.RawKernel({KERNELS!r}, 'poke')\n"
        "poke((1,), (1,), (cupy.zeros(1, 'i4'), cupy.int32(1)))"
    )
    assert done.returncode == 70
    assert "poke: an address outside every allocation" in done.stderr


def test_require_gpu_fails_without_a_real_one():
    command = [sys.executable, "-m", "pytest", "--require-gpu", "--collect-only", "-q", __file__]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == HAS_GPU
    assert HAS_GPU or "--require-gpu was given, but" in result.stderr
