"""The modules, tensors and source text in a TorchScript archive."""

from __future__ import annotations

import ast
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from ...limits import MAX_NODES, require_at_most, require_size
from .checkpoint import Checkpoint
from .files import read_record
from .pickles import Record
from .script_values import Unreadable
from .stock import RECURRENT, joined

_LARGEST_SOURCE = 4 * 2**20
_STOCK = "__torch__.torch.nn.modules."


class Program:
    def __init__(self, archive: zipfile.ZipFile, root: str) -> None:
        self.root: Record = read_record(archive, root)
        self.constants = read_record(archive, root, "constants")
        sources = [info for info in archive.infolist() if info.filename.endswith(".py")]
        require_size(sum(info.file_size for info in sources), _LARGEST_SOURCE, "Its code")
        texts = {info.filename: archive.read(info) for info in sources}
        self._parsed = cache(lambda path: ast.parse(texts[f"{root}code/{path.replace('.', '/')}.py"]))
        self._source = cache(lambda origin: ast.unparse(self._definition(origin)))
        self.names: dict[int, str] = {}
        for name, module in self.modules():
            self.names.setdefault(id(module), name)

    def modules(self) -> Iterator[tuple[str, Record]]:
        pending, count = [("", self.root)], 0
        while pending:
            name, module = pending.pop()
            require_at_most(count := count + 1, MAX_NODES, "or more modules")
            yield name, module
            children = [
                (key, value) for key, value in attributes_of(module).items() if isinstance(value, Record)
            ]
            pending += [(joined(name, key), child) for key, child in reversed(children)]

    def _definition(self, origin: str) -> ast.ClassDef:
        path, _, name = origin.rpartition(".")
        return next(n for n in self._parsed(path).body if isinstance(n, ast.ClassDef) and n.name == name)

    def source(self, module: Record) -> str:
        """The text of its class."""
        return self._source(module.origin)

    def method(self, module: Record, name: str) -> ast.FunctionDef:
        for node in self._definition(module.origin).body:
            if isinstance(node, ast.FunctionDef) and node.name == name:
                return node
        raise Unreadable(f"needs the missing method {name}")

    def is_scripted_layer(self, module: Record) -> bool:
        return stock_kind(module) in RECURRENT and "hidden_size: Final" in self.source(module)

    def nonlinearity(self, module: Record) -> str | None:
        """A scripted layer has it as a constant, and a traced one calls torch.rnn_tanh or torch.rnn_relu."""
        source = self.source(module)
        stated = re.search(r"(?:mode|nonlinearity): Final\[str\] = '(?:RNN_)?(\w+)'", source)
        found = [stated[1].lower()] if stated else set(re.findall(r"torch\.rnn_(tanh|relu)", source))
        return next(iter(found)) if len(found) == 1 else None

    def checkpoint(self) -> Checkpoint:
        checkpoint = Checkpoint()
        for name, module in self.modules():
            for key, array in tensors_of(module).items():
                checkpoint.add(joined(name, key), array)
            if stock_kind(module) in ("RNN", "RNNCell") and (nonlinearity := self.nonlinearity(module)):
                checkpoint.nonlinearities[name] = nonlinearity
        return checkpoint


def attributes_of(module: Record) -> dict[str, Any]:
    return module.state if isinstance(module.state, dict) else {}


def tensors_of(module: Record) -> dict[str, np.ndarray]:
    return {key: value for key, value in attributes_of(module).items() if isinstance(value, np.ndarray)}


def stock_kind(module: Record) -> str | None:
    return module.origin.rpartition(".")[2] if module.origin.startswith(_STOCK) else None
