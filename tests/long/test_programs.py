"""The checks of tools/, scripts/, samples/ and Rust, with the real Makefiles and compilers.

LINUX=CHECKOUT pytest tests/long/test_programs.py

That is a git checkout of Linux 7.3. It is not changed. Libraries and Rust come from Debian.
"""

import json
import subprocess
import sys

import pytest
from test_three_series import LINUX, mailbox

FUNCTION = "int planted(void);\nint planted(void)\n{\n\treturn 1;\n}\n\n"
IN_C = FUNCTION, "return 1;\n}\n\n", "return nothing;\n}\n\n", "'nothing' undeclared"
# The check, the file, the text before which a harmless one goes, and a change that breaks that.
CASES = [
    ("tools", "tools/gpio/lsgpio.c", "int main(", *IN_C),
    ("tools", "tools/perf/util/units.c", "unsigned long parse_tag_value(", *IN_C),
    ("samples", "samples/kobject/kset-example.c", "module_init(", *IN_C),
    (
        "scripts",
        "scripts/genksyms/parse.y",
        "declaration_seq:",
        "/* A. */\n",
        "/* A. */",
        "a: B;",
        "'B'",
    ),
    (
        *("rust", "samples/rust/rust_minimal.rs", "struct RustMinimal {"),
        *("const _: u8 = 1;\n\n", "u8 = 1", "u8 = nothing", "cannot find value `nothing`"),
    ),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[1])
def test_a_harmless_patch_passes_and_the_next_one_fails(tmp_path, case):
    check, file, place, harmless, old, new, words = case
    series = [("Add\n\nWhy.", (file, place, harmless)), ("Break\n\nWhy.",)]
    breaking = {2: [(file, harmless, harmless.replace(old, new))]}
    (tmp_path / "mail").write_text("".join(mailbox(series, breaking)))
    (tmp_path / "invoke.yaml").touch()
    flags = "--source", LINUX, "--mail", "mail", "--checks", f"{check},read", "--json"

    command = [sys.executable, "-m", "patchbed", "review", *flags]
    done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE, timeout=3600)

    good, bad = (
        next(one for one in patch["checks"] if one["name"] == check)
        for patch in json.loads(done.stdout)["patches"]
    )
    assert (good["status"], bad["status"]) == ("passed", "failed")
    assert words in bad["findings"][0]["text"]
