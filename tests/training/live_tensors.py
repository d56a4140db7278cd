"""Measuring the bytes of the tensors that are alive, as a GPU's allocator would count them."""

import weakref

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

PRODUCTS = (torch.ops.aten.mm.default, torch.ops.aten.addmm.default)


class LiveTensors(TorchDispatchMode):
    """Counts every storage that an operation returns inside its block, until that storage is freed."""

    def __init__(self, existing=()):
        super().__init__()
        self.sizes, self.now, self.peak = {}, 0, 0
        self._count(existing)

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        if operation in PRODUCTS and arguments[0].dtype == torch.bfloat16:
            # Most processors multiply bf16 very slowly. The copies are made here, and so are not counted.
            result = operation(*(each.float() for each in arguments), **(options or {})).bfloat16()
        else:
            result = operation(*arguments, **(options or {}))
        self._count(tree_leaves(result))
        return result

    def _count(self, tensors):
        for storage in (each.untyped_storage() for each in tensors if isinstance(each, torch.Tensor)):
            if id(storage) not in self.sizes:
                self.sizes[id(storage)] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self._freed, id(storage))
        self.peak = max(self.peak, self.now)

    def _freed(self, key):
        self.now -= self.sizes.pop(key)
