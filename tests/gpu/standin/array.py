"""The stand-in's array: NumPy underneath, with CuPy's refusals and CuPy's arithmetic."""

import operator
import sys
from collections import Counter
from types import SimpleNamespace

import numpy as np

counts = Counter()  # "waits": the times that the host would have waited for the device
SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal


def cupy():
    return sys.modules[__package__]


def wrap(value):
    """Put a result on the device. As in CuPy, a NumPy scalar becomes a 0-d array."""
    if isinstance(value, tuple | list):
        return type(value)(map(wrap, value))
    if not isinstance(value, np.ndarray | np.generic):
        return value
    if value.dtype.kind not in "biufc" or value.dtype.char in "gG":
        raise ValueError(f"Unsupported dtype {value.dtype}")
    array = object.__new__(ndarray)
    array.host = np.asarray(value)
    return array


def unwrap(value):
    """Return the NumPy form of an argument, which must not be a host array."""
    if isinstance(value, ndarray):
        return value.host
    if isinstance(value, np.ndarray):
        raise TypeError(f"Unsupported type {type(value)}: a host array has met device code")
    return type(value)(map(unwrap, value)) if type(value) in (tuple, list) else value


def flushed(value):
    """Return `value` as device arithmetic sees it: float32 subnormals are zero."""
    if getattr(value, "dtype", None) != np.float32:
        return value
    tiny = np.abs(value) < SMALLEST_NORMAL
    return np.where(tiny, np.copysign(np.float32(0), value), value) if tiny.any() else value


def operand(value):
    """Return the NumPy form of an operand of a kernel."""
    if not isinstance(value, ndarray | np.generic | int | float | complex):
        raise TypeError(f"Unsupported type {type(value)}: not a device array or a scalar")
    return flushed(unwrap(value))


def _key(key):
    """Unwrap an index. CuPy takes host arrays here, and waits to learn the size of a mask."""
    parts = key if isinstance(key, tuple) else (key,)
    parts = tuple(part.host if isinstance(part, ndarray) else part for part in parts)
    counts["waits"] += any(getattr(part, "dtype", None) == np.bool_ for part in parts)
    return parts if any(part is Ellipsis for part in parts) else (*parts, ...)


class ndarray:
    __array_priority__ = 100
    __hash__ = None
    __slots__ = ("__weakref__", "host")

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **kwargs):
        if "out" in kwargs:
            (kwargs["out"],) = kwargs["out"]
        # NumPy turns its scalars into 0-d arrays on the way to a comparison.
        inputs = [x[()] if isinstance(x, np.ndarray) and not x.ndim else x for x in inputs]
        if not hasattr(cupy(), ufunc.__name__):
            return NotImplemented
        return getattr(getattr(cupy(), ufunc.__name__), method)(*inputs, **kwargs)

    def __array_function__(self, function, types, args, kwargs):
        module = cupy().linalg if function.__module__ == "numpy.linalg" else cupy()
        if set(types) != {ndarray} or not hasattr(module, function.__name__):
            return NotImplemented
        return getattr(module, function.__name__)(*args, **kwargs)

    def __getitem__(self, key):
        return wrap(self.host[_key(key)])

    def __setitem__(self, key, value):
        key, value = _key(key), unwrap(value)
        if isinstance(value, list | tuple):
            raise TypeError("Unsupported type: a host sequence cannot fill a device array")
        if getattr(value, "dtype", self.dtype) != self.dtype:
            value = flushed(value)
        if len(key) == 2 and np.ndim(key[0]) == 1 and np.asarray(key[0]).dtype.kind in "iu":
            # Of the values for a repeated index CuPy stores any one, and NumPy the last.
            shape = (len(key[0]), *self.shape[1:])
            key, value = key[0][::-1], np.broadcast_to(value, shape)[::-1]
        with np.errstate(all="ignore"):
            self.host[key] = value

    def __len__(self):
        return len(self.host)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __repr__(self):
        return f"device {self.host!r}"

    def __format__(self, spec):
        return format(self.get(), spec)

    def __reduce__(self):
        return cupy().array, (self.get(),)

    def __dlpack__(self, **kwargs):
        return self.host.__dlpack__(**kwargs)

    def __dlpack_device__(self):
        return self.host.__dlpack_device__()

    @property
    def T(self):
        return wrap(self.host.T)

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data)

    @property
    def device(self):
        return cupy().cuda.Device(0)

    @property
    def flags(self):
        names = ("c_contiguous", "f_contiguous", "owndata")
        return SimpleNamespace(**{name: getattr(self.host.flags, name) for name in names})

    def get(self, stream=None, order="C", out=None, blocking=True):
        counts["waits"] += 1
        if out is None:
            return self.host.copy(order)
        out[...] = self.host
        return out

    def set(self, arr, stream=None):
        if not isinstance(arr, np.ndarray) or (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise TypeError("Only a NumPy array of the same dtype and shape can be set")
        stream = stream or cupy().cuda.get_current_stream()
        stream.enqueue(lambda: np.copyto(self.host, arr))

    def astype(self, dtype, order="K", copy=True):
        if np.dtype(dtype) == self.dtype:
            host = self.host.astype(dtype, order, copy=copy)
            return self if host is self.host else wrap(host)
        with np.errstate(all="ignore"):
            return wrap(flushed(flushed(self.host).astype(dtype, order)))

    def copy(self, order="C"):
        return wrap(self.host.copy(order))

    def fill(self, value):
        self[...] = value

    def sort(self, axis=-1, kind=None):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        self[...] = cupy().sort(self, axis, kind)

    def clip(self, min=None, max=None, out=None):
        return cupy().clip(self, min, max, out)


def _view(name):
    return lambda self, *args, **kwargs: wrap(getattr(self.host, name)(*args, **kwargs))


def _function(name):
    return lambda self, *args, **kwargs: getattr(cupy(), name)(self, *args, **kwargs)


def _fetch(convert):
    def fetch(self):
        if self.ndim and convert in (int, float):
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return convert(self.get())

    return fetch


def _operators(symbol, name):
    """Yield the plain, reflected and in-place methods of one operator."""
    yield f"__{symbol}__", _function(name)
    yield f"__r{symbol}__", lambda self, other: getattr(cupy(), name)(other, self)
    yield f"__i{symbol}__", lambda self, other: getattr(cupy(), name)(self, other, out=self)


FUNCTIONS = """all any argmax argmin argpartition argsort cumprod cumsum diagonal dot max mean min
    nonzero prod ptp repeat round searchsorted std sum take trace var"""
BINARY = """add:add sub:subtract mul:multiply truediv:divide floordiv:floor_divide mod:remainder
    pow:power and:bitwise_and or:bitwise_or xor:bitwise_xor lshift:left_shift rshift:right_shift
    matmul:matmul"""
PLAIN = """eq:equal ne:not_equal lt:less le:less_equal gt:greater ge:greater_equal neg:negative
    pos:positive abs:absolute invert:invert"""

members = {name: _function(name) for name in FUNCTIONS.split()}
for name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes", "strides"):
    members[name] = property(operator.attrgetter(f"host.{name}"))
for name in ("reshape", "ravel", "flatten", "view", "transpose", "squeeze", "swapaxes"):
    members[name] = _view(name)
for name in ("item", "tolist", "tobytes"):
    members[name] = _fetch(operator.methodcaller(name))
for convert in (bool, int, float):
    members[f"__{convert.__name__}__"] = _fetch(convert)
for pair in BINARY.split():
    members.update(_operators(*pair.split(":")))
for symbol, name in (pair.split(":") for pair in PLAIN.split()):
    members[f"__{symbol}__"] = _function(name)
for name, member in members.items():
    setattr(ndarray, name, member)
