"""What a capture lists as its state, and moving that between the host and the device."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from reprise._device import Device
from reprise.torch import _mirror
from reprise.torch._host import HostTensor
from reprise.torch._mirror import Copy, Mirror, Unborn
from reprise.torch._tracer import Tracer, untraced


class Link(NamedTuple):
    """Where a trace found a tensor or a module. Another may have taken its place since."""

    name: str
    holder: Callable[[], dict[str, Any]]
    key: str
    found: Any
    unborn: Unborn | None = None
    put_back: Callable[[], None] | None = None

    def is_intact(self) -> bool:
        present = self.holder().get(self.key)
        if self.unborn and self.unborn.is_waiting:
            return present is None
        return present is self.found


def named_tensors(module: Any, prefix: str = "") -> Iterator[tuple[str, HostTensor]]:
    yield from module.named_parameters(prefix)
    yield from module.named_buffers(prefix)


class State:
    def __init__(self, listed: Any, devices: Sequence[Device]) -> None:
        kinds = torch.nn.Module, torch.optim.Optimizer, torch.Tensor
        listed = [listed] if isinstance(listed, kinds) else list(listed or ())
        for each in listed:
            if not isinstance(each, kinds):
                raise TypeError(
                    f"state lists modules, optimizers and tensors, not a {type(each).__name__}"
                )
        self.modules, self.optimizers, self.tensors = (
            [each for each in listed if isinstance(each, kind)] for kind in kinds
        )
        self.devices = devices
        self.copies: set[Copy] = set()
        """All that its variants have used."""
        self.unlisted_modules: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        """Those that earlier traces have called, with their names."""
        self.variants: list[Any] = []
        self.launches: dict[Any, list[Any]] = {}
        """Those of the variants, by the exact types of a call's arguments."""
        self.shortcut: Any = None
        """That of the launch which was used last."""
        self.listed = {id(tensor) for _, tensor in self.named_tensors()}
        self._hooked = [part for module in self.modules for part in module.modules()]
        self._hooked += self.optimizers
        _states.add(self)
        for each in self._hooked:
            if each not in _hooks:
                _hooks[each] = each.register_state_dict_pre_hook(_pull_first)

    def prefixes(self) -> list[str]:
        """A module's position goes before its keys if an earlier module has one of them."""
        taken: dict[str, int] = {}
        prefixes = []
        for index, module in enumerate(self.modules):
            own = {name: id(tensor) for name, tensor in named_tensors(module)}
            clashes = any(taken.get(name, own[name]) != own[name] for name in own)
            prefixes.append(f"state{index}" if clashes else "")
            taken = own | taken
        return prefixes

    def named_tensors(self) -> Iterator[tuple[str, HostTensor]]:
        """One tensor may come under several names, of which the first counts."""
        for module, prefix in zip(self.modules, self.prefixes(), strict=True):
            yield from named_tensors(module, prefix)
            for path, part in module.named_modules(prefix=prefix):
                for key, value in vars(part).items():
                    if isinstance(value, torch.Tensor):
                        yield f"{path}.{key}".removeprefix("."), value
        for index, tensor in enumerate(self.tensors):
            yield f"tensor{index}", tensor
        for optimizer in self.optimizers:
            groups = optimizer.param_groups
            for index, parameter in enumerate(p for group in groups for p in group["params"]):
                yield f"parameter{index}", parameter
                for key, value in optimizer.state.get(parameter, {}).items():
                    if isinstance(value, torch.Tensor):
                        yield f"parameter{index}.{key}", value

    def _copies(self, device: Device) -> list[Copy]:
        """Also those of its tensors that only other captures use. Gradients that are gone do not
        count."""
        mirrors = {copy.mirror for copy in self.copies}
        for _, tensor in self.named_tensors():
            mirrors.update(filter(None, (_mirror.known(tensor), _mirror.known_gradient(tensor))))
        present = [m for m in mirrors if not m.is_gradient or m.owner.grad is not None]
        copies = [mirror.copies.get(device.handle) for mirror in present]
        return [copy for copy in copies if copy and copy.tensor is not None]

    def _follow_gradients(self) -> None:
        for copy in self.copies:
            if copy.mirror.is_gradient:
                _mirror.gradient_of(copy.mirror.owner)

    def pull_what_is_newer(self) -> None:
        """It overwrites no change on the host."""
        with untraced():
            copies = self._copies(self.devices[0])
            self._download([copy for copy in copies if copy.is_newer and not copy.is_overtaken])

    def _download(self, copies: list[Copy]) -> None:
        """From the first device. The others get it too, in case the host had changed."""
        _mirror.download(copies)
        for device in self.devices[1:]:
            for copy in copies:
                if other := copy.mirror.copies.get(device.handle):
                    other.upload()

    def pull(self) -> None:
        with untraced():
            self._follow_gradients()
            copies = self._copies(self.devices[0])
            self._download([copy for copy in copies if copy.is_newer or copy.is_overtaken])
            for variant in self.variants:
                _carry_over(link for link in variant.links if not link.is_intact())
            self._forget_what_is_outdated()

    def push(self) -> None:
        with untraced():
            self._follow_gradients()
            for device in self.devices:
                for copy in self._copies(device):
                    copy.upload()
            self._forget_what_is_outdated()

    def _forget_what_is_outdated(self) -> None:
        """Here and in every capture that shares a tensor with this one."""
        for state in list(_states):
            if state is self or not state.copies.isdisjoint(self.copies):
                state.variants = [variant for variant in state.variants if variant.is_current()]
                state.launches.clear()
                state.shortcut = None
                state.listed = {id(tensor) for _, tensor in state.named_tensors()}
        used = {copy for variant in self.variants for copy in variant.copies}
        kept = used | {copy for copy in self.copies if id(copy.mirror.tensor) in self.listed}
        self.copies = kept

    def close(self) -> None:
        """What no other capture holds would be lost, so it goes to the host."""
        _states.discard(self)
        others = list(_states)
        for each in self._hooked:
            if not any(state.hooks(each) for state in others) and each in _hooks:
                _hooks.pop(each).remove()
        own = self.copies.difference(*(state.copies for state in others))
        if any(copy.is_newer for copy in own):
            with untraced():
                copies = own.intersection(self._copies(self.devices[0]))
                _mirror.download([x for x in copies if x.is_newer and not x.is_overtaken])

    def hooks(self, each: Any) -> bool:
        return any(each is hooked for hooked in self._hooked)

    def use(self, mirror: Mirror, device: Device) -> Copy:
        copy = mirror.on(device)
        self.copies.add(copy)
        return copy


def _carry_over(broken: Iterable[Link]) -> None:
    """Gives the tensors that have taken the places of others the values of those."""
    for link in broken:
        present = link.holder().get(link.key)
        if present is None and link.put_back:
            link.put_back()
        if isinstance(link.found, torch.nn.Module) and isinstance(present, torch.nn.Module):
            found = dict(named_tensors(link.found))
            pairs = [(found.get(name), tensor) for name, tensor in named_tensors(present)]
        else:
            pairs = [(link.found, present)]
        for old, new in pairs:
            if isinstance(old, torch.Tensor) and new is not None and old.shape == new.shape:
                new.detach().copy_(old.detach())


_states: weakref.WeakSet[State] = weakref.WeakSet()
_hooks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


def _pull_first(listed: Any, *_: Any) -> None:
    """A plain function, so that a module that has it as a hook can be pickled."""
    if any(isinstance(mode, Tracer) for mode in _get_current_dispatch_mode_stack()):
        return
    for state in list(_states):
        if state.hooks(listed) and any(copy.is_newer for copy in state.copies):
            state.pull_what_is_newer()
