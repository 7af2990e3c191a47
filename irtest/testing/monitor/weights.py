"""Large weights reach the judge once, as files, however many passes a model goes through."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

_LEAST_BYTES = 1 << 18


class WeightFolder:
    """Each file is named after its contents, so an edit in place makes a new one."""

    def __init__(self) -> None:
        self._folder = TemporaryDirectory(prefix="irtest-", ignore_cleanup_errors=True)
        self.path = Path(self._folder.name)

    def external(self, tensor: Any) -> Any:
        """For a large tensor of onnx-ir, one whose data is here."""
        import onnx_ir
        import xxhash

        if tensor.dtype == onnx_ir.DataType.STRING or tensor.nbytes < _LEAST_BYTES:
            return None
        array = tensor.numpy()
        is_plain = array.flags.c_contiguous and array.nbytes == tensor.nbytes
        data = array.reshape(-1).view("u1").data if is_plain else tensor.tobytes()
        if not (file := self.path / xxhash.xxh3_128_hexdigest(data)).exists():
            file.write_bytes(data)
        shape, name = tensor.shape, tensor.name or ""
        return onnx_ir.ExternalTensor(file.name, 0, len(data), tensor.dtype, shape=shape, name=name)

    def clear(self) -> None:
        for file in self.path.iterdir():
            file.unlink()

    def close(self) -> None:
        self._folder.cleanup()
