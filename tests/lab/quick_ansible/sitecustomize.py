"""With this folder on PYTHONPATH, Ansible's short-lived processes run the same code at less cost.

Ansible sends each task's module as a zip file of source. Python keeps no bytecode for those, and compiles every
file twice, which is a third of a task's time. Here it is kept in $ZIP_BYTECODE, named after its source.
"""

import _imp
import atexit
import gc
import marshal
import os
import sys
import zipimport

_compile_source = zipimport._compile_source


def _compile_once(path, source):
    from hashlib import sha256

    name = f"{sha256(source).hexdigest()}.{sys.implementation.cache_tag}.{sys.flags.optimize}"
    entry = os.path.join(os.environ["ZIP_BYTECODE"], name)
    if not os.path.exists(entry):
        draft = f"{entry}.{os.urandom(8).hex()}"
        with open(draft, "wb") as file:
            marshal.dump(_compile_source(path, source), file)
        os.replace(draft, entry)
    with open(entry, "rb") as file:
        code = marshal.loads(file.read())
    _imp._fix_co_filename(code, path)
    return code


zipimport._compile_source = _compile_once
# Imports make many objects and little garbage, and what is left at the end goes with the process.
gc.set_threshold(200_000)
atexit.register(gc.freeze)
