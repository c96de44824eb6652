"""Finding and replacing the objects that a model holds, however deep and in whatever kind of container."""

import copy
import gc
from collections.abc import Callable
from types import BuiltinFunctionType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np


class ObjectGraph:
    """All that `root` holds, down to the objects that `is_wanted` picks."""

    def __init__(self, root: Any, is_wanted: Callable[[Any], bool]) -> None:
        self.found: list[Any] = []
        self._root = root
        self._objects = {id(root): root}
        self._holders: dict[int, list[int]] = {id(root): []}
        pending = [root]
        while pending:
            holder = pending.pop()
            if is_wanted(holder):
                self.found.append(holder)
                continue
            for part in _parts(holder):
                if isinstance(part, str | int | float):
                    continue
                self._holders.setdefault(id(part), []).append(id(holder))
                if id(part) not in self._objects:
                    self._objects[id(part)] = part
                    pending.append(part)

    def replaced(self, replace: Callable[[Any], Any]) -> Any:
        """A root with `replace` of each object found. What holds one is copied, and other objects are shared."""
        affected = set()
        pending = [id(each) for each in self.found]
        while pending:
            key = pending.pop()
            if key not in affected:
                affected.add(key)
                pending += self._holders[key]
        # `deepcopy` takes whatever is in its memo to be copied already.
        memo = {key: each for key, each in self._objects.items() if key not in affected}
        replacements = {id(each): replace(each) for each in self.found}
        memo |= replacements
        for key in affected:
            array = self._objects[key]
            if np.ma.isMaskedArray(array):  # whose own `deepcopy` does not use the memo
                memo[key] = np.ma.MaskedArray(copy.deepcopy(array.data, memo), array.mask.copy())
        copy.deepcopy(self._root, memo)
        # From Python 3.14 it passes a class or a complex number by, whatever the memo says.
        for key in affected - replacements.keys():
            if memo.get(key, self._objects[key]) is not self._objects[key]:
                _replace_values(memo[key], replacements)
        return memo.get(id(self._root), self._root)


def _replace_values(holder: Any, replacements: dict[int, Any]) -> None:
    """Those of a dict, or an object's attributes."""
    values = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
    for name, value in list(values.items()):
        if id(value) in replacements:
            values[name] = replacements[id(value)]


def _parts(holder: Any) -> list[Any]:
    """What an object holds as its own. Classes, modules and globals lead to the rest of the program."""
    if isinstance(holder, type | ModuleType | FrameType | BuiltinFunctionType):
        return []
    if isinstance(holder, FunctionType):
        return [holder.__closure__, holder.__defaults__, holder.__kwdefaults__]
    if isinstance(holder, np.ndarray):
        return list(np.asarray(holder).flat) if holder.dtype == object else []
    return gc.get_referents(holder)
