"""Fails a test in which code outside gate.py touches a directory that a sandbox could write to.

Those directories are not listed anywhere: they are whatever bwrap was asked to mount for writing.
"""

import os
import sys
from pathlib import Path

import pytest

import patchbed
from patchbed import gate

PRODUCT = f"{Path(patchbed.__file__).parent}/"
EVENTS = {
    *("open", "os.listdir", "os.scandir", "os.mkdir", "os.remove", "os.rmdir", "os.rename"),
    *("os.link", "os.symlink", "os.chmod", "os.chown", "os.utime", "os.truncate"),
    *("shutil.copyfile", "shutil.copytree", "shutil.move", "shutil.rmtree"),
}
WHOLE_TREES = "shutil.copytree", "shutil.rmtree"  # These also reach a directory from above it.

hostile = set()
violations = []


def _hook(event, arguments):
    if event == "subprocess.Popen":
        _, words, cwd, _ = arguments
        words = list(map(os.fspath, words))
        if "--unshare-all" in words:
            hostile.update(words[n + 1] for n, word in enumerate(words) if word == "--bind")
        elif hostile:  # A program that runs outside the sandbox follows links too.
            _check(f"running {words[0]}", [cwd, *words])
    elif hostile and event in EVENTS:
        _check(event, arguments[:2])


def _check(event, arguments):
    for path in (os.fsdecode(one) for one in arguments if isinstance(one, str | bytes | Path)):
        inside = any(f"{path}/".startswith(f"{root}/") for root in hostile)
        above = event in WHOLE_TREES and any(
            root.startswith(f"{path}/") and Path(root).exists() for root in hostile
        )
        if (inside or above) and (caller := _caller_outside_the_gate()):
            violations.append(f"{caller}: {event} on {path}")


def _caller_outside_the_gate():
    """Return the product's innermost line, unless the gate is at work or only a test is."""
    frame, lines = sys._getframe(), []
    while frame:
        if frame.f_code.co_filename == gate.__file__:
            return None
        if frame.f_code.co_filename.startswith(PRODUCT):
            lines.append(f"{frame.f_code.co_filename}:{frame.f_lineno}")
        frame = frame.f_back
    return lines[0] if lines else None


sys.addaudithook(_hook)


@pytest.fixture(autouse=True)
def only_the_gate():
    hostile.clear()
    violations.clear()
    yield
    hostile.clear()
    assert not violations, "\n".join(violations)
