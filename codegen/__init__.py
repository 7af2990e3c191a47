"""Ways out of the IR: Python source, ONNX, and functions that run."""

from irtest.codegen.onnx import save_onnx, to_onnx
from irtest.codegen.request import Request
from irtest.codegen.runtimes import Compiled, Runtime, compile
from irtest.codegen.targets import TARGETS, emit

__all__ = ["TARGETS", "Compiled", "Request", "Runtime", "compile", "emit", "save_onnx", "to_onnx"]
