"""Large weights reach the judge once, as files, however many passes a model goes through."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from irtest.testing.artifacts import WEIGHT_SUFFIX

_LEAST_BYTES = 1 << 18
_READ_ONCE = 1 << 23
"""Reading a tensor of this size around every pass would take longer than the passes."""


class WeightFolder:
    """Each file is named after its contents, so an edit in place makes a new one."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name)
        self._known: dict[int, tuple[Any, str]] = {}

    def external(self, tensor: Any) -> Any:
        """For a large tensor of onnx-ir, one whose data is here."""
        import onnx_ir

        if tensor.dtype == onnx_ir.DataType.STRING or tensor.nbytes < _LEAST_BYTES:
            return None
        _, name = self._known.get(id(tensor)) or self._saved(tensor)
        place = name, 0, tensor.nbytes, tensor.dtype
        return onnx_ir.ExternalTensor(*place, shape=tensor.shape, name=tensor.name or "")

    def _saved(self, tensor: Any) -> tuple[Any, str]:
        data, name, is_frozen = _contents(tensor)
        if not (self.path / name).exists():
            (self.path / name).write_bytes(data)
        if is_frozen and tensor.nbytes >= _READ_ONCE:
            self._known[id(tensor)] = tensor, name
        return tensor, name

    def has_missed_an_edit(self) -> bool:
        """Whether a tensor that was read only once has since had its message given other bytes."""
        return any(_contents(tensor)[1] != name for tensor, name in self._known.values())

    def clear(self) -> None:
        self._known.clear()
        for file in self.path.iterdir():
            # Windows keeps a file that the judge has mapped.
            with suppress(OSError):
                file.unlink()

    def close(self) -> None:
        self._folder.cleanup()


def _contents(tensor: Any) -> tuple[Any, str, bool]:
    """Its bytes, the name of their file, and whether no array can write to them."""
    import xxhash

    from irtest.io.buffers import contiguous

    owner = array = tensor.numpy()
    is_plain = array.nbytes == tensor.nbytes
    data = contiguous(array).reshape(-1).view("u1").data if is_plain else tensor.tobytes()
    while getattr(owner, "base", None) is not None:
        owner = owner.base
    return data, xxhash.xxh3_128_hexdigest(data) + WEIGHT_SUFFIX, isinstance(owner, bytes)
