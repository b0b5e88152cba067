"""Checksums of the code that a result came from."""

import dis
import hashlib
import inspect
import io
import pickle
import site
import sys
from contextlib import suppress
from functools import cache, cached_property
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

import torch
from pydantic import BaseModel

# Too large to read, and they state their builds in their versions.
_KNOWN_BY_VERSION = {"torch", "dgl", "numpy", "scipy", "numba", "triton", "pandas", "pydantic"}
_BUILTINS_THAT_HIDE_CODE = {"eval", "exec", "globals", "__import__"}
_BOOKKEEPING = {"_abc_impl", "__annotate__", "__annotate_func__"}
_IMPORTERS = {"importlib", "_frozen_importlib", "_frozen_importlib_external", "runpy", "pkgutil"}


@cache
def source_checksum(package: str) -> str:
    """Of the installed files, because an upgrade from git can keep the version number."""
    module, digest = import_module(package), hashlib.sha256()
    folders = getattr(module, "__path__", ())
    files = [file for folder in folders for file in sorted(Path(folder).rglob("*"))]
    for file in files or [Path(inspect.getfile(module))]:
        if file.suffix in (".py", ".so", ".pyd"):
            digest.update(file.name.encode() + file.read_bytes())
    return digest.hexdigest()[:20]


def code_checksum(start: Any) -> str | None:
    """Of these objects, and all the code and values that they reach. None if that is unknowable."""
    stream = io.BytesIO()
    walk = _Walk(stream)
    try:
        walk.dump(start)
        for found in walk.found:  # which grows meanwhile
            walk.dump(_contents(found))
    except Exception:  # an object's own pickling can raise anything
        return None
    return hashlib.sha256(stream.getbuffer()).hexdigest()[:20]


class _Walk(pickle.Pickler):
    """Pickles values, and numbers the functions, classes and modules among them."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream, protocol=4)
        self.fast = True  # or the bytes would depend on which equal values are one object
        self.found, self._numbers = list[Any](), dict[int, int]()

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, FunctionType | type | ModuleType):
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self.found)
                self.found.append(value)
            return self._numbers[id(value)]
        if isinstance(value, CodeType):
            names = value.co_names, value.co_varnames, value.co_freevars
            return value.co_code, value.co_consts, names, getattr(value, "co_exceptiontable", b"")
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, MappingProxyType):
            return dict(value)
        if isinstance(value, torch.Tensor):
            return value.detach().cpu().to_dense().numpy()
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, cached_property):
            return (value.func,)
        if isinstance(value, classmethod) or (callable(value) and hasattr(value, "__wrapped__")):
            return type(value), value.__wrapped__
        return None


def _library(name: str) -> str | None:
    """What stands for an installed module. None for the user's own."""
    package = name.partition(".")[0]
    if package in _IMPORTERS:
        raise LookupError("It may import anything.")
    if package in _KNOWN_BY_VERSION:
        return str(sys.modules[package].__version__)
    file = getattr(sys.modules.get(name), "__file__", None)
    if package in sys.stdlib_module_names and (not file or file.startswith(sys.base_prefix)):
        return "python"
    folders = (*site.getsitepackages(), site.getusersitepackages())
    is_installed = package == "hogzoo" or (file and file.startswith(folders))
    return source_checksum(package) if is_installed and name != "__main__" else None


def _file(name: str) -> bytes:
    """Workers import a module from its file, which may differ from what is loaded here."""
    file = getattr(sys.modules.get(name), "__file__", None)
    return hashlib.sha256(Path(file).read_bytes()).digest() if file and name != "__main__" else b""


def _members(holder: Any) -> dict[str, Any]:
    """Without Python's own bookkeeping."""
    return {
        name: value
        for name, value in sorted(vars(holder).items())
        if name not in _BOOKKEEPING and (not name.startswith("__") or inspect.isfunction(value))
    }


def _contents(found: FunctionType | type | ModuleType) -> Any:
    if isinstance(found, ModuleType):
        name = found.__name__
        return name, _library(name) or (_file(name), _members(found))
    if isinstance(found, type):
        home = found.__module__
        if library := _library(home):
            # A library can also make a class around the user's code.
            return library, found.__qualname__, found.__bases__, getattr(found, "factory", None)
        members = _members(found)
        if issubclass(found, BaseModel):
            members = {name: value for name, value in members.items() if callable(value)}
        return _file(home), found.__qualname__, found.__bases__, members
    home, closure = found.__globals__.get("__name__", ""), []
    for cell in found.__closure__ or ():
        with suppress(ValueError):  # never assigned
            closure.append(cell.cell_contents)
    if library := _library(home):
        return library, home, found.__qualname__, closure
    defaults = found.__defaults__, found.__kwdefaults__
    used = _used_by(found.__code__, found.__globals__)
    return _file(home), found.__code__, defaults, closure, vars(found), used


def _used_by(code: CodeType, namespace: dict[str, Any]) -> list[Any]:
    """The globals that this code reads, and what it imports."""
    used, steps = [], [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for index, step in enumerate(steps):
        name = step.argval
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            if name in _BUILTINS_THAT_HIDE_CODE:
                raise LookupError("It may run anything.")
            used.append(namespace.get(name))
        elif name == "modules" and steps[index - 1].argval == "sys":
            raise LookupError("It may reach anything.")
        elif step.opname == "IMPORT_NAME":
            level, names = steps[index - 2].argval, steps[index - 1].argval
            whole = resolve_name("." * level + name, namespace.get("__package__"))
            used.append(__import__(whole, fromlist=names))
        elif isinstance(name, CodeType):
            used += _used_by(name, namespace)
    return used
