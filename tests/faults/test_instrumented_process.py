"""The kill trigger matches stack frames by name, so each name must refer to a real function."""

import ast
import inspect
from importlib import import_module

import pytest

from tests.faults.instrumented_process import PHASES_BY_FUNCTION


@pytest.mark.parametrize("qualified_name", PHASES_BY_FUNCTION)
def test_phase_function_is_defined_in_the_named_module(qualified_name):
    module_name, _, function_name = qualified_name.rpartition(".")
    tree = ast.parse(inspect.getsource(import_module(module_name)))
    function_names = {
        node.name
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    assert function_name in function_names
