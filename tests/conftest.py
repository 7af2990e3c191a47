"""`pytest --core` skips the tests that turn out to need an optional library that is absent.

Without the flag they fail, so that `make test` cannot pass by skipping.
"""

import pytest

OPTIONAL = {
    *("onnxruntime", "torch", "tensorflow", "keras", "tvm", "tvm_ffi", "dask", "distributed"),
    *("onnxoptimizer", "onnx_ir", "onnxscript", "onnxsim", "onnxslim", "safetensors"),
}


def pytest_addoption(parser):
    parser.addoption("--core", action="store_true", help="skip tests that need an absent framework")


def skip_if_for_want_of_a_library(error):
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in OPTIONAL:
            pytest.skip(f"needs {error.name}", allow_module_level=True)
        error = error.__context__


class CoreModule(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except Exception as error:
            skip_if_for_want_of_a_library(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    if parent.config.getoption("--core"):
        return CoreModule.from_parent(parent, path=module_path)
    return None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except Exception as error:
        if item.config.getoption("--core"):
            skip_if_for_want_of_a_library(error)
        raise


pytest_runtest_setup = pytest_runtest_call
