"""The stand-in's functions: NumPy's, cut down to CuPy's signatures and CuPy's promises."""

import re
from functools import partial
from types import SimpleNamespace

import numpy as np

from .array import counts, flushed, ndarray, operand, unwrap, wrap

SHARED = """bool_ broadcast_shapes can_cast dtype e finfo float16 float32 float64 floating generic
    iinfo inf int8 int16 int32 int64 integer intp isscalar issubdtype nan newaxis number pi
    promote_types uint8 uint16 uint32 uint64"""
UFUNCS = """abs absolute add arccos arcsin arctan arctan2 bitwise_and bitwise_or bitwise_xor cbrt
    ceil copysign cos cosh deg2rad divide equal exp exp2 expm1 fabs floor floor_divide fmax fmin
    frexp greater greater_equal hypot invert isfinite isinf isnan ldexp left_shift less less_equal
    log log10 log1p log2 logaddexp logical_and logical_not logical_or logical_xor maximum minimum
    mod multiply negative nextafter not_equal positive power radians reciprocal remainder
    right_shift rint sign signbit sin sinh sqrt square subtract tan tanh true_divide trunc"""
# Each with CuPy's parameters, or the first of them. These take no array.
CREATORS = """arange(start,stop,step,dtype) empty(shape,dtype,order) eye(N,M,k,dtype,order)
    full(shape,fill_value,dtype,order) identity(n,dtype) linspace(start,stop,num,endpoint)
    ones(shape,dtype,order) zeros(shape,dtype,order)"""
# These only move values about.
MOVERS = """append(arr,values,axis) array_split(ary,indices_or_sections,axis)
    ascontiguousarray(a,dtype) asfortranarray(a,dtype) atleast_1d(a) atleast_2d(a)
    broadcast_arrays(a,b,c) broadcast_to(array,shape) column_stack(tup) concatenate(tup,axis)
    copy(a,order) copyto(dst,src,casting,where) diag(v,k) diagonal(a,offset,axis1,axis2)
    empty_like(prototype,dtype,order) expand_dims(a,axis) fill_diagonal(a,val,wrap) flip(a,axis)
    full_like(a,fill_value,dtype,order) hstack(tup) moveaxis(a,source,destination) ndim(a)
    ones_like(a,dtype,order) pad(array,pad_width,mode,constant_values)
    put_along_axis(arr,indices,values,axis) ravel(a,order) repeat(a,repeats,axis)
    roll(a,shift,axis) shape(a) shares_memory(a,b)
    split(ary,indices_or_sections,axis) squeeze(a,axis) stack(tup,axis) swapaxes(a,axis1,axis2)
    take(a,indices,axis,out) take_along_axis(a,indices,axis) tile(A,reps) transpose(a,axes)
    tril(m,k) triu(m,k) vstack(tup) where(condition,x,y) zeros_like(a,dtype,order)"""
# These compute, so that float32 subnormals count as zero.
KERNELS = """all(a,axis,out,keepdims) allclose(a,b,rtol,atol,equal_nan) amax(a,axis,out,keepdims)
    amin(a,axis,out,keepdims) any(a,axis,out,keepdims) argmax(a,axis,dtype,out,keepdims)
    argmin(a,axis,dtype,out,keepdims) argpartition(a,kth,axis) argsort(a,axis,kind) argwhere(a)
    array_equal(a1,a2,equal_nan) bincount(x,weights,minlength) clip(a,a_min,a_max,out)
    count_nonzero(a,axis) cov(a,y,rowvar,bias,ddof) cumprod(a,axis,dtype,out)
    cumsum(a,axis,dtype,out) diff(a,n,axis,prepend,append) dot(a,b,out) flatnonzero(a)
    isclose(a,b,rtol,atol,equal_nan) isin(element,test_elements,assume_unique,invert) lexsort(keys)
    matmul(x1,x2,out) max(a,axis,out,keepdims) mean(a,axis,dtype,out,keepdims) median(a,axis)
    min(a,axis,out,keepdims) nan_to_num(x,copy,nan,posinf,neginf) nanmax(a,axis,out,keepdims)
    nanmean(a,axis,dtype,out,keepdims) nanmin(a,axis,out,keepdims) nansum(a,axis,dtype,out,keepdims)
    nonzero(a) outer(a,b,out) partition(a,kth,axis) prod(a,axis,dtype,out,keepdims)
    ptp(a,axis,out,keepdims) round(a,decimals,out) searchsorted(a,v,side,sorter) sort(a,axis,kind)
    std(a,axis,dtype,out,ddof,keepdims) sum(a,axis,dtype,out,keepdims) trace(a,offset)
    unique(ar,return_index,return_inverse,return_counts,axis) var(a,axis,dtype,out,ddof,keepdims)"""
LINALG = "cholesky(a) eigh(a,UPLO) inv(a) norm(x,ord,axis,keepdims) pinv(a,rcond) solve(a,b)"
WAITING = {"argwhere", "bincount", "flatnonzero", "nonzero", "unique"}


def signatures(table):
    return {name: names.split(",") for name, names in re.findall(r"(\w+)\((.*?)\)", table)}


def backwards(function, a, axis=None, *args, **kwargs):
    """Reduce in another order than NumPy's."""
    return function(np.flip(a, axis).copy(), axis, *args, **kwargs)


def einsum(subscripts, *operands):
    return wrap(np.flip(np.einsum(subscripts, *(np.flip(operand(x)) for x in operands))).copy())


def matmul(a, b, out=None):
    a, b = np.flip(a, -1).copy(), np.flip(b, max(b.ndim - 2, 0)).copy()
    return np.matmul(a, b, out=out)


def cumsum(a, axis=None, dtype=None, out=None):
    """Scan floats by doubling, as a GPU does."""
    if a.dtype.kind != "f" or out is not None:
        return np.cumsum(a, axis, dtype, out)
    sums = np.moveaxis(a.ravel() if axis is None else a, axis or 0, 0).astype(dtype or a.dtype)
    for power in range(len(sums).bit_length()):
        sums[1 << power :] += sums[: -(1 << power)].copy()
    return np.moveaxis(sums, 0, axis or 0)


def bincount(x, weights=None, minlength=0):
    return np.bincount(x[::-1], None if weights is None else weights[::-1], minlength)


def stable(function, a, axis=-1, kind=None):
    if kind not in (None, "stable"):
        raise ValueError("kind can only be None or 'stable'")
    return function(a, axis, kind="stable")


def argpartition(a, kth, axis=-1):
    """Break ties against the lower index, and leave the front unsorted."""
    if not isinstance(kth, int):
        raise TypeError(f"kth must be a Python int, not {type(kth)}")
    if a.dtype.kind == "f" and np.isnan(a).any():
        raise ValueError("CuPy's partition gives garbage around NaN: replace it, or sort")
    order = np.moveaxis(a.shape[axis] - 1 - np.argpartition(np.flip(a, axis), kth, axis), axis, 0)
    order[:kth] = order[:kth][::-1].copy()
    return np.moveaxis(order, 0, axis)


def partition(a, kth, axis=-1):
    return np.take_along_axis(a, argpartition(a, kth, axis), axis)


def lexsort(keys):
    return np.lexsort(_needs_array(keys, "keys"))


def searchsorted(a, v, side="left", sorter=None):
    return np.searchsorted(a, v if type(v) in (int, float) else _needs_array(v, "v"), side, sorter)


def repeat(a, repeats, axis=None):
    if isinstance(repeats, np.ndarray):
        raise ValueError("A device array cannot be given as `repeats`")
    return np.repeat(a, repeats, axis)


def poisoned(function, *args, **kwargs):
    """Fill new memory with values that do harm if they are read."""
    array = function(*args, **kwargs)
    array[...] = {"f": np.nan, "b": True}.get(array.dtype.kind) or np.iinfo(array.dtype).max - 1
    return array


def _needs_array(value, name):
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} must be a device array, not {type(value)}")
    return value


DIFFERENT = {
    f.__name__: f
    for f in (argpartition, bincount, cumsum, lexsort, matmul, partition, repeat, searchsorted)
}
DIFFERENT |= {"dot": matmul}
DIFFERENT |= {f.__name__: partial(stable, f) for f in (np.sort, np.argsort)}
DIFFERENT |= {f.__name__: partial(poisoned, f) for f in (np.empty, np.empty_like)}
DIFFERENT |= {
    f.__name__: partial(backwards, f)
    for f in (np.sum, np.mean, np.prod, np.std, np.var, np.nansum, np.nanmean)
}


def restricted(name, parameters, home=np, takes_array=True, computes=False):
    implementation = DIFFERENT.get(name) or getattr(home, name)

    def function(*args, **kwargs):
        if len(args) > len(parameters) or not set(kwargs) <= set(parameters):
            raise TypeError(f"The stand-in's {name} takes only {', '.join(parameters)}")
        if takes_array:
            arrays = args[0] if parameters[0] == "tup" else args[:1]
            if not all(isinstance(array, ndarray) for array in arrays):
                raise TypeError(f"{name} needs device arrays")
        out = kwargs.get("out")
        args, kwargs = unwrap(args), {key: unwrap(value) for key, value in kwargs.items()}
        counts["waits"] += name in WAITING
        with np.errstate(all="ignore"):
            result = implementation(*(map(flushed, args) if computes else args), **kwargs)
        if computes and not isinstance(result, tuple):
            result = flushed(np.asarray(result))
        return wrap(tuple(result) if isinstance(result, tuple) else result) if out is None else out

    function.parameters = parameters
    return function


class ufunc:
    def __init__(self, name):
        self.numpy = getattr(np, name)

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        inputs, outputs = args[: self.numpy.nin], args[self.numpy.nin :]
        out = outputs[0] if outputs else out
        target = {} if out is None else {"out": _needs_array(unwrap(out), "out")}
        with np.errstate(all="ignore"):
            result = self.numpy(
                *map(operand, inputs), dtype=dtype, casting=casting, order="C", **target
            )
        if out is None:
            return wrap(flushed(result))
        if out.dtype == np.float32:
            out.host[...] = flushed(out.host)
        return out

    def at(self, a, indices, b):
        self._only(np.add, np.maximum, np.minimum)
        if a.dtype.name not in ("int32", "uint32", "uint64", "float32", "float64"):
            raise TypeError(f"{self.numpy.__name__}.at does not support {a.dtype}")
        *indices, b = np.broadcast_arrays(
            *unwrap(indices if isinstance(indices, tuple) else (indices,)), operand(b)
        )
        self.numpy.at(a.host, tuple(map(np.flip, indices)), np.flip(b))

    def reduce(self, array, axis=0):
        self._only(np.add, np.multiply, np.maximum, np.minimum)
        return wrap(backwards(self.numpy.reduce, operand(array), axis))

    def _only(self, *supported):
        if self.numpy not in supported:
            raise NotImplementedError(f"CuPy's {self.numpy.__name__} lacks this method")


def array(obj, dtype=None, copy=True, order="K"):
    if isinstance(obj, ndarray):
        return obj.astype(dtype or obj.dtype, order or "K", copy=bool(copy))
    if isinstance(obj, list | tuple) and obj and isinstance(obj[0], ndarray):
        obj = unwrap(obj)
    host = np.array(obj, dtype, order=order or "K")
    return wrap(host.astype(host.dtype.newbyteorder("="), copy=False))


def asarray(a, dtype=None, order=None):
    return array(a, dtype, False, order)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def from_dlpack(array):
    return wrap(np.from_dlpack(array))


def result_type(*values):
    return np.result_type(*unwrap(values))


def build():
    """Return all of the above by name."""
    names = {name: getattr(np, name) for name in SHARED.split()}
    names |= {name: ufunc(name) for name in UFUNCS.split()}
    for table, options in (
        (CREATORS, {"takes_array": False}),
        (MOVERS, {}),
        (KERNELS, {"computes": True}),
    ):
        names |= {n: restricted(n, p, **options) for n, p in signatures(table).items()}
    linalg = {n: restricted(n, p, np.linalg) for n, p in signatures(LINALG).items()}
    names |= {f.__name__: f for f in (array, asarray, asnumpy, einsum, from_dlpack, result_type)}
    return names | {"asanyarray": asarray, "linalg": SimpleNamespace(**linalg)}
