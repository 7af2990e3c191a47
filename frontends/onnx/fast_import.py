"""The two parts of the onnx package that most models need: its messages and its op schemas.

`import onnx` also imports ml_dtypes, which takes longer than a proof. So unless someone has already
imported onnx, these two are loaded alone. Where that fails, as it may in a release that is laid
out otherwise, onnx is imported as usual.
"""

from __future__ import annotations

import sys
import threading
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

_MESSAGES = "onnx.onnx_ml_pb2"
_EXTENSION = "onnx.onnx_cpp2py_export"


def _executed(spec: ModuleSpec) -> ModuleType:
    module = module_from_spec(spec)
    assert spec.loader is not None
    spec.loader.exec_module(module)
    return module


class _Extension:
    """Loads onnx's compiled part ahead of onnx, and hands it over when onnx asks for it.

    It cannot be initialised twice. Nor can it wait in `sys.modules`: Python would then not make it
    an attribute of its package.
    """

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._parts: dict[str, ModuleType] = {}
        self._module: ModuleType | None = None
        self._lock = threading.RLock()

    def load(self) -> ModuleType:
        with self._lock:
            if self._module is None:
                self._module = _executed(self._spec)
                names = [name for name in list(sys.modules) if name.startswith(_EXTENSION)]
                self._parts = {name: sys.modules.pop(name) for name in names}
            return self._module

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != _EXTENSION:
            return None
        # The search path may have come to lead to another onnx.
        found = PathFinder.find_spec(name, path)
        if found is not None and found.origin == self._spec.origin:
            found.loader = self  # type: ignore[assignment]
            return found
        return None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self.load()

    def exec_module(self, module: ModuleType) -> None:
        sys.modules.update(self._parts)


def _load_alone() -> tuple[Any, Any]:
    package: Any = find_spec("onnx")
    folders = package.submodule_search_locations
    compiled, generated = (PathFinder.find_spec(name, folders) for name in (_EXTENSION, _MESSAGES))
    if compiled is None or generated is None:
        raise ImportError("onnx is laid out otherwise")
    extension = _Extension(compiled)
    sys.meta_path.insert(0, extension)
    # Check after the finder is in place: until then, another thread could import onnx past it.
    if "onnx" in sys.modules:
        sys.meta_path.remove(extension)
        raise ImportError("onnx is being imported")
    # When onnx runs the generated file again, protobuf gives it the very same classes.
    return _executed(generated), extension.load().defs


def _load() -> tuple[Any, Any]:
    if "onnx" not in sys.modules:
        try:
            messages, defs = _load_alone()
            if isinstance(defs.get_schema("Elu", 7, "").attributes["alpha"]._default_value, bytes):
                return messages, defs
        except Exception:
            pass
    return import_module("onnx"), import_module(f"{_EXTENSION}.defs")


schemas: Any
if TYPE_CHECKING:
    import onnx as _messages
else:
    _messages, schemas = _load()

IR_VERSION = _messages.IR_VERSION
AttributeProto = _messages.AttributeProto
FunctionProto = _messages.FunctionProto
GraphProto = _messages.GraphProto
ModelProto = _messages.ModelProto
NodeProto = _messages.NodeProto
SparseTensorProto = _messages.SparseTensorProto
TensorProto = _messages.TensorProto
TypeProto = _messages.TypeProto
