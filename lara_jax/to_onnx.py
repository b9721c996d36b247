"""Translates a traced function of `[time, channels]` to ONNX, a JAX primitive at a time.

It knows the primitives that this package's networks and decoders use, in the ways that they do.
"""

import ast
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper, numpy_helper

_OPSET, _IR_VERSION = 18, 8
_DIRECT = {
    **{
        n: n.title() for n in "abs add and div exp log max min mul neg or pow sign sqrt sub".split()
    },
    **{"eq": "Equal", "gt": "Greater", "lt": "Less", "ge": "GreaterOrEqual", "le": "LessOrEqual"},
    "stop_gradient": "Identity",
}
# Sizes are never negative where they are divided, so ONNX's rounding towards zero is the floor.
_OF_SIZES = {"floordiv": "Div", "mod": "Mod", "max": "Max", "min": "Min"}
_OF_SIZES |= {"Add": "Add", "Sub": "Sub", "Mult": "Mul"}


def to_onnx(
    function: Callable[[jax.Array], Mapping[str, jax.Array]], least_time: int, channels: int
) -> onnx.ModelProto:
    """The input is `frames`. Each output is `[windows, columns]`, and keeps its name."""
    shape = jax.export.symbolic_shape(f"time, {channels}", constraints=[f"time >= {least_time}"])
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(jax.ShapeDtypeStruct(shape, "f"))
    graph, float32 = _Graph(), onnx.TensorProto.FLOAT
    results = dict(zip(sorted(outputs), graph.call(traced, ["frames"]), strict=True))
    graph.nodes += [helper.make_node("Identity", [own], [name]) for name, own in results.items()]
    inputs = [helper.make_tensor_value_info("frames", float32, ["time", channels])]
    ends = [
        helper.make_tensor_value_info(n, float32, ["windows", outputs[n].shape[1]]) for n in results
    ]
    used = {name for node in graph.nodes for name in node.input}
    constants = [constant for constant in graph.constants if constant.name in used]
    whole = helper.make_graph(graph.nodes, "lara-jax", inputs, ends, constants)
    versions = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(whole, opset_imports=versions, ir_version=_IR_VERSION)


class _Graph:
    """Values are known by their names. A method `_NAME` translates the primitive of that name."""

    def __init__(self) -> None:
        self.nodes, self.constants = list[onnx.NodeProto](), list[onnx.TensorProto]()
        self._size = functools.cache(lambda text: self._computed(ast.parse(text, mode="eval").body))

    def call(self, traced: Any, inputs: Sequence[str]) -> list[str]:
        names = dict(zip(traced.jaxpr.invars, inputs, strict=True))
        names |= zip(traced.jaxpr.constvars, map(self.constant, traced.consts), strict=True)

        def read(value: Any) -> str:
            literal = isinstance(value, core.Literal)
            return (
                self.constant(np.asarray(value.val, value.aval.dtype)) if literal else names[value]
            )

        for equation in traced.jaxpr.eqns:
            kind, operands = equation.primitive.name, list(map(read, equation.invars))
            if inner := equation.params.get("jaxpr") or equation.params.get("call_jaxpr"):
                results = self.call(inner, operands)
            elif kind in _DIRECT:
                results = [self.op(_DIRECT[kind], *operands)]
            else:
                result = getattr(self, f"_{kind}")(equation, *operands, **equation.params)
                results = [result] if isinstance(result, str) else result
            names |= zip(equation.outvars, results, strict=True)
        return list(map(read, traced.jaxpr.outvars))

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def sizes(self, sizes: Sequence[Any]) -> str:
        """A vector of integers, some of which may depend on the time."""
        if not any(map(jax.export.is_symbolic_dim, sizes)):
            return self.constant(np.array(sizes, np.int64))
        return self.op("Concat", *(self._size(str(size)) for size in sizes), axis=0)

    def _computed(self, size: ast.expr) -> str:
        """From JAX's spelling of a size, such as `floordiv(time - 5, 2) + 1`."""
        match size:
            case ast.Name():
                return self.op("Shape", "frames", end=1)
            case ast.Constant(value):
                return self.sizes([value])
            case ast.UnaryOp(ast.USub(), operand):
                return self.op("Neg", self._computed(operand))
            case ast.BinOp(left, operator, right):
                return self.op(
                    _OF_SIZES[type(operator).__name__], *map(self._computed, (left, right))
                )
            case ast.Call(ast.Name(name), operands):
                return self.op(_OF_SIZES[name], *map(self._computed, operands))
        raise NotImplementedError(ast.unparse(size))

    def _reshape(self, equation: Any, x: str, *_: str, **__: Any) -> str:
        return self.op("Reshape", x, self.sizes(equation.outvars[0].aval.shape), allowzero=1)

    _squeeze = _reshape

    def _broadcast_in_dim(self, equation: Any, x: str, broadcast_dimensions: Any, **_: Any) -> str:
        shape = equation.outvars[0].aval.shape
        new = self.sizes([axis for axis in range(len(shape)) if axis not in broadcast_dimensions])
        x = self.op("Unsqueeze", x, new) if len(broadcast_dimensions) < len(shape) else x
        return self.op("Expand", x, self.sizes(shape))

    def _convert_element_type(self, _: Any, x: str, new_dtype: Any, **__: Any) -> str:
        return self.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(new_dtype)))

    def _transpose(self, _: Any, x: str, permutation: Any) -> str:
        return self.op("Transpose", x, perm=list(permutation))

    def _slice(self, _: Any, x: str, start_indices: Any, limit_indices: Any, strides: Any) -> str:
        assert strides is None or set(strides) == {1}
        return self.op("Slice", x, self.sizes(start_indices), self.sizes(limit_indices))

    def _split(self, _: Any, x: str, sizes: Any, axis: int) -> list[str]:
        edges, axes = [self.sizes([edge]) for edge in np.cumsum([0, *sizes])], self.sizes([axis])
        return [self.op("Slice", x, *edges[at : at + 2], axes) for at in range(len(sizes))]

    def _concatenate(self, _: Any, *parts: str, dimension: int) -> str:
        return self.op("Concat", *parts, axis=dimension)

    def _stack(self, _: Any, *parts: str, axis: int) -> str:
        return self.op(
            "Concat", *(self.op("Unsqueeze", x, self.sizes([axis])) for x in parts), axis=axis
        )

    def _pad(self, equation: Any, x: str, fill: str, padding_config: Any) -> str:
        """Pads first and cuts after, since a shift may be longer than the array."""
        lows, highs, _ = zip(*padding_config, strict=True)
        padded = self.op("Pad", x, self.sizes([jax.core.max_dim(n, 0) for n in lows + highs]), fill)
        starts = [jax.core.max_dim(-low, 0) for low in lows]
        ends = np.add(starts, equation.outvars[0].aval.shape, dtype=object)
        return self._slice(equation, padded, starts, list(ends), None)

    def _gather(
        self, equation: Any, x: str, places: str, dimension_numbers: Any, slice_sizes: Any, **_: Any
    ) -> str:
        """Either a slice from one place, or whole slices along one axis."""
        axes, places = (
            dimension_numbers.start_index_map,
            self.op("Cast", places, to=onnx.TensorProto.INT64),
        )
        if equation.invars[1].aval.ndim == 1:
            ends = self.op("Add", places, self.sizes([slice_sizes[axis] for axis in axes]))
            return self._reshape(equation, self.op("Slice", x, places, ends, self.sizes(axes)))
        [axis] = axes
        assert dimension_numbers.offset_dims[:axis] == tuple(range(axis))
        return self._reshape(equation, self.op("Gather", x, places, axis=axis))

    def _iota(self, equation: Any, dtype: Any, shape: Any, dimension: int, **_: Any) -> str:
        count = self.op("Squeeze", self.sizes([shape[dimension]]))
        numbers = self.op("Range", self.constant(np.int64(0)), count, self.constant(np.int64(1)))
        return self._broadcast_in_dim(
            equation, self._convert_element_type(None, numbers, dtype), [dimension]
        )

    def _select_n(self, _: Any, which: str, if_false: str, if_true: str) -> str:
        return self.op("Where", which, if_true, if_false)

    def _ne(self, _: Any, x: str, y: str) -> str:
        return self.op("Not", self.op("Equal", x, y))

    def _square(self, _: Any, x: str) -> str:
        return self.op("Mul", x, x)

    def _rsqrt(self, _: Any, x: str, **__: Any) -> str:
        return self.op("Reciprocal", self.op("Sqrt", x))

    def _log1p(self, _: Any, x: str, **__: Any) -> str:
        return self.op("Log", self.op("Add", x, self.constant(np.float32(1))))

    def _cumsum(self, _: Any, x: str, axis: int, reverse: bool) -> str:
        return self.op("CumSum", x, self.constant(np.int64(axis)), reverse=reverse)

    def _reduce_sum(self, _: Any, x: str, axes: Any, **__: Any) -> str:
        return self.op("ReduceSum", x, self.sizes(axes), keepdims=0)

    def _reduce_max(self, _: Any, x: str, axes: Any, **__: Any) -> str:
        return self.op("ReduceMax", x, self.sizes(axes), keepdims=0)

    def _dot_general(self, equation: Any, x: str, y: str, dimension_numbers: Any, **_: Any) -> str:
        """As one matrix product, which every runtime is quick at."""
        (summed, batched), matrices = dimension_numbers, []
        assert not batched[0]
        for side, (name, value, axes) in enumerate(
            zip((x, y), equation.invars, summed, strict=True)
        ):
            free = [axis for axis in range(value.aval.ndim) if axis not in axes]
            first, second = (axes, free) if side else (free, axes)
            matrices.append(
                self.op("Flatten", self._transpose(None, name, [*first, *second]), axis=len(first))
            )
        return self._reshape(equation, self.op("MatMul", *matrices))

    def _conv_general_dilated(
        self, _: Any, x: str, kernel: str, dimension_numbers: Any, padding: Any, **__: Any
    ) -> str:
        assert not np.any(padding)
        inputs, weights, outputs = dimension_numbers
        result = self.op(
            "Conv", self._transpose(None, x, inputs), self._transpose(None, kernel, weights)
        )
        return self._transpose(None, result, np.argsort(outputs).tolist())
