"""torch.compile(model, backend="reprise"), with the forward and the backward pass on Reprise."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func

from reprise._errors import Unsupported
from reprise.torch._host import HostTensor
from reprise.torch._origins import given_origin
from reprise.torch._step import Step, capture

aten = torch.ops.aten


class _Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
    """Runs a graph of ATen ops for the tracer, telling it where each came from."""

    def __init__(self, module: Any, backward: bool) -> None:
        super().__init__(module)
        self.extra_traceback = False
        self._backward = backward

    def run_node(self, node: Any) -> Any:
        with given_origin(node, self._backward):
            return super().run_node(node)

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        # The graph was traced for the strides of the real inputs, and the tracer's are contiguous.
        is_view = target in (aten.view.default, aten._unsafe_view.default)
        return (aten.reshape.default if is_view else target)(*args, **kwargs)


def _symbol(extent: Any) -> str | None:
    return (
        str(extent.node.expr)
        if isinstance(extent, torch.SymInt) and extent.node.expr.free_symbols
        else None
    )


def _restrided(x: HostTensor, strides: Sequence[int], offset: int) -> HostTensor:
    reach = sum((extent - 1) * stride for extent, stride in zip(x.shape, strides, strict=True))
    result = x.new_empty(offset + reach + 1).as_strided(x.shape, strides, offset)
    distinct = tuple(slice(None) if stride else slice(1) for stride in strides)
    result[distinct] = x[distinct]
    return result


class _Compiled:
    """One pass. Extents that vary are dims; one that comes as an int is passed as a tensor's."""

    def __init__(self, module: Any, shown: int | None, device: Any) -> None:
        """The first `shown` results reach the user's code, which may rely on their strides."""
        self._module, self._device, self._backward = module, device, shown is None
        self._inputs = [node.meta.get("val") for node in module.graph.find_nodes(op="placeholder")]
        results = module.graph.output_node().args[0][: shown or 0]
        self._shown = [x.meta.get("val") if isinstance(x, torch.fx.Node) else x for x in results]
        self._extents = {i for i, x in enumerate(self._inputs) if _symbol(x)}
        self._step: Step | None = None
        is_plain = all(x.is_contiguous() for x in self._inputs if isinstance(x, torch.Tensor))
        if not is_plain and module.graph.find_nodes(
            op="call_function", target=aten.as_strided.default
        ):
            raise Unsupported("as_strided: an input of the compiled graph is not contiguous")

    def _run(self, *args: Any) -> Any:
        inputs = [
            x.shape[0] if i in self._extents and isinstance(x, torch.Tensor) else x
            for i, x in enumerate(args)
        ]
        return _Interpreter(self._module, self._backward).run(*inputs)

    def _dynamic(self) -> dict[str, list[tuple[int | str, int]]]:
        dims: dict[str, list[tuple[int | str, int]]] = {}
        for index, x in enumerate(self._inputs):
            extents = x.shape if isinstance(x, torch.Tensor) else [x]
            for axis, name in enumerate(map(_symbol, extents)):
                if name:
                    dims.setdefault(name, []).append((index, axis))
        return dims

    def _layout(self, like: HostTensor, args: Sequence[Any]) -> list[int]:
        values = {}
        for traced, given in zip(self._inputs, args, strict=True):
            is_tensor = isinstance(traced, torch.Tensor)
            pairs = (
                zip((*traced.shape, *traced.stride()), (*given.shape, *given.stride()), strict=True)
                if is_tensor
                else [(traced, given)]
            )
            values.update({each.node.expr: value for each, value in pairs if _symbol(each)})
        layout = (*like.stride(), like.storage_offset())
        return [int(n.node.expr.xreplace(values)) if _symbol(n) else int(n) for n in layout]

    def __call__(self, *args: Any) -> list[Any]:
        inputs = [
            torch.empty(x, 0)
            if i in self._extents and x >= 0
            else x.detach()
            if isinstance(x, torch.Tensor)
            else x
            for i, x in enumerate(args)
        ]
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            if not self._step:
                self._step = capture(
                    self._run, inputs, dynamic=self._dynamic(), device=self._device
                )
            results = list(self._step(*inputs))
        for index, like in enumerate(self._shown):
            if isinstance(like, torch.Tensor) and results[index].numel():
                *strides, offset = self._layout(like, args)
                if offset or tuple(strides) != results[index].stride():
                    results[index] = _restrided(results[index], strides, offset)
        return results


def compile_graph(
    module: Any, example_inputs: Sequence[Any], options: Mapping[str, Any] | None = None
) -> Callable[..., Any]:
    """The one option is "device"."""
    options = dict(options or {})
    device = options.pop("device", "cpu")
    if options:
        raise TypeError(f'the backend "reprise" has no option {next(iter(options))!r}')

    def compiler(graph: Any, _: Any, forward: bool) -> Any:
        shown = torch._guards.TracingContext.get().fw_metadata.num_forward if forward else None
        return make_boxed_func(_Compiled(graph, shown, device).__call__)

    backend = aot_autograd(
        fw_compiler=functools.partial(compiler, forward=True),
        bw_compiler=functools.partial(compiler, forward=False),
    )
    compiled: Callable[..., Any] = backend(module, example_inputs)
    return compiled
