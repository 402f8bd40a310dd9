"""Finding the class that a file names as "module:Class" or "file.py:Class"."""

import importlib
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

from latent_bandits.base.errors import InputError
from latent_bandits.base.files import as_path


def find_class(reference: str, folder: Path) -> type:
    """A file is looked for from `folder`."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"class must look like 'module:Class' or 'file.py:Class', but is {reference!r}.")
    try:
        is_file = source.endswith(".py")
        module = _run_file(folder / as_path(source)) if is_file else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"Cannot load {source}: {type(error).__name__}: {error}") from error
    found = getattr(module, name, None)
    if not isinstance(found, type):
        raise InputError(f"{source} has no class {name!r}.")
    return found


def _run_file(path: Path) -> ModuleType:
    """The file as it is now. Its module cannot be imported, so workers are sent the code and need no file."""
    name = f"<{path.stem}>"
    # A traceback through a module without a loader is deprecated.
    module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
    module.__file__ = str(path)
    # dataclasses look a class's module up while they are being made.
    sys.modules[module.__name__] = module
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module
