import json
import subprocess

import pytest


@pytest.mark.long
def test_clang_takes_the_commands_of_a_kernel_that_gcc_built(user):
    user.invoke("compile-commands", timeout=1800)

    commands = json.loads((user.root / "compile_commands.json").read_text())
    [fork] = [one for one in commands if one["file"].endswith("/kernel/fork.c")]
    subprocess.run([*fork["arguments"], "-fsyntax-only"], cwd=fork["directory"], check=True)
