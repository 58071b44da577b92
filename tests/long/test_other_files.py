"""The checks of the files that no kernel build reads, with their real tools on a real tree.

LINUX=CHECKOUT pytest tests/long/test_other_files.py

That is a git checkout of Linux 7.3. It is not changed. Each test reviews one series. Each of its
patches has the status that it must get, a pattern for its findings, and edits as (file, old, new).
"""

import difflib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

LINUX = Path(os.environ["LINUX"]).absolute()
AUTHOR = "patchbed <patchbed@example.org>"

IDR, IDR_PAGE = "lib/idr.c", "Documentation/core-api/idr.rst"
INDEX, NEW_PAGE = "Documentation/core-api/index.rst", "Documentation/core-api/new.rst"
FADUMP = "Documentation/ABI/testing/sysfs-kernel-fadump"
TMP102 = "Documentation/devicetree/bindings/hwmon/ti,tmp102.yaml"
UART = "Documentation/devicetree/bindings/serial/mediatek,uart.yaml"
DTS = "arch/arm64/boot/dts/mediatek"
PUMPKIN, SOC, MAKEFILE = f"{DTS}/mt8516-pumpkin.dts", f"{DTS}/mt8516.dtsi", f"{DTS}/Makefile"
CLOCKS = "include/dt-bindings/clock/mt8516-clk.h"


def undone(patch):
    """The patch that mends a fault, which must raise no alarm."""
    return "passed", "", *((file, new, old) for file, old, new in reversed(patch[2:]))


def mailbox(series):
    texts = {}
    for number, (_, _, *edits) in enumerate(series, start=1):
        yield (
            f"From {'0' * 40} Mon Sep 17 00:00:00 2001\nFrom: {AUTHOR}\n"
            f"Subject: [PATCH {number}/{len(series)}] Edit\n\nSigned-off-by: {AUTHOR}\n---\n"
        )
        for file in dict.fromkeys(file for file, _, _ in edits):
            path = LINUX / file
            old = new = texts.get(file, path.read_text() if path.exists() else "")
            for before, after in (edit[1:] for edit in edits if edit[0] == file):
                assert before in new
                texts[file] = new = "" if after is None else new.replace(before, after, 1)
            yield f"diff --git a/{file} b/{file}\n"
            yield "" if old and new else f"{'deleted' if old else 'new'} file mode 100644\n"
            names = f"a/{file}" if old else "/dev/null", f"b/{file}" if new else "/dev/null"
            yield from difflib.unified_diff(old.splitlines(True), new.splitlines(True), *names)
        yield "\n"


@pytest.fixture
def expect(tmp_path):
    def review(check, *series):
        (tmp_path / "invoke.yaml").touch()
        (tmp_path / "series.mbox").write_text("".join(mailbox(series)))
        words = "review", "--mail", "series.mbox", "--source", LINUX, "--checks", check, "--json"
        command = [Path(sys.executable).with_name("patchbed"), *words]
        done = subprocess.run(command, cwd=tmp_path, stdout=subprocess.PIPE)
        wrong = []
        for patch, (status, pattern, *_) in zip(
            json.loads(done.stdout)["patches"], series, strict=True
        ):
            found = [one for one in patch["checks"] if one["name"] != "applies"]
            rows = [row for one in found for row in one["findings"]]
            text = "\n".join("{file}:{line}: {text}".format(**row) for row in rows)
            statuses = [one["status"] for one in found]
            print(patch["number"], statuses, *(one["reason"] for one in found), f"\n{text}")
            if statuses != ([status] if status else []) or not re.search(pattern, text):
                wrong.append(patch["number"])
        assert not wrong

    return review


def test_sphinx(expect):
    title = "warned", r"idr.rst:10: .*underline too short", (IDR_PAGE, "w\n========", "w\n=====")
    links = ":ref:`submittingpatches`, :ref:`core-api/kref:Introduction`, :doc:`kref`\n\n"
    expect(
        "Sphinx",
        title,
        undone(title),
        ("passed", "", (IDR_PAGE, "A common", f"{links}A common")),
        ("warned", "undefined label: 'nowhere'", (IDR_PAGE, "A common", ":ref:`nowhere` A common")),
        ("warned", "duplicate label", (IDR_PAGE, "IDR usage", ".. _codingstyle:\n\nIDR usage")),
        (
            "warned",
            r"^lib/idr.c:37\d: .*emphasis",
            (IDR, " * Allocate an ID between", " * An *ID.\n *\n * From"),
        ),
        ("warned", r"^\S*fadump:\d+: .*emphasis", (FADUMP, "Primarily used", "*Primarily used")),
        ("warned", "new.rst:0: .*any toctree", (NEW_PAGE, "", "New\n===\n")),
        ("warned", r"index.rst:\d+: .*nonexisting", (IDR_PAGE, "", None)),
    )


def test_dtbs_check(expect):
    error = "failed", r"pumpkin.dts:1\d: .*syntax error", (PUMPKIN, 'MT8516";', 'MT8516" !')
    macro = "failed", r"mt8516.dtsi:\d+: ", (CLOCKS, "CLK_TOP_UART0_SEL", "CLK_TOP_UART_0_SEL")
    clocks = "warned", "clock-names.*'bus' was", (SOC, '"baud", "bus"', '"baud", "buss"')
    board, line = f"{DTS}/mt8516-new.dts", "dtb-$(CONFIG_ARCH_MEDIATEK) += mt8516-new.dtb\n"
    expect(
        "dtbs_check",
        *(patch for fault in (error, macro, clocks) for patch in (fault, undone(fault))),
        ("warned", "unit_address_vs_reg", (PUMPKIN, "memory@40000000", "memory")),
        (
            "passed",
            "",
            (board, "", (LINUX / PUMPKIN).read_text()),
            (MAKEFILE, "dtb-", f"{line}dtb-"),
        ),
        ("failed", "No rule to make target", (board, "", None)),
        ("warned", "'label' is a required", (UART, "\nrequired:\n", "\nrequired:\n  - label\n")),
    )


def test_dt_binding_check(expect):
    syntax = "failed", r"yaml:\d+: syntax error", (TMP102, "  reg:\n", "  reg: [\n")
    example = "failed", r"yaml:5\d: example: .*syntax", (TMP102, '"somelabel";', '"somelabel" !')
    untyped = "  ti,untyped:\n    maxItems: 1\n\n  label:"
    expect(
        "dt_binding_check",
        *(patch for fault in (syntax, example) for patch in (fault, undone(fault))),
        ("warned", "example.dtb: .*'vcc-supply'", (TMP102, "  vcc-supply:", "  vdd-supply:")),
        ("warned", r"ti,untyped: missing type", (TMP102, "  label:", untyped)),
    )


def test_coccinelle(expect):
    start = "\txas_lock_irqsave(&xas, flags);\n\txas_for_each(&xas, bitmap, ULONG_MAX) {"
    needless = IDR, start, f"\tif (ida)\n\t\tkfree(ida);\n{start}"
    expect(
        "coccinelle",
        ("warned", r"^lib/idr.c:617: .*NULL check.*ifnullfree", needless),
        ("passed", "", (IDR, "\tif (ida)\n", "\tmight_sleep();\n\tif (ida)\n")),
    )


def test_kernel_doc(expect):
    returns = IDR, " * Return: The allocated ID, or %-ENOMEM", " * It is an ID, or %-ENOMEM"
    fault = "warned", "No description found for return value", returns
    expect("kernel-doc", fault, undone(fault))


def test_maintainers(expect):
    expect(
        "MAINTAINERS",
        ("warned", "no file matches F: lib/idrs.c", ("MAINTAINERS", "lib/idr.c", "lib/idrs.c")),
        ("passed", "", ("MAINTAINERS", "F:\tlib/idrs.c", "F:\tlib/later.c\nF:\tlib/idrs.c")),
        (
            "warned",
            r"^MAINTAINERS:\d+: .*idr.rst$",
            (IDR_PAGE, "", None),
            ("lib/later.c", "", "\n"),
        ),
    )


def test_abi_docs(expect):
    fault = (
        "warned",
        r"fadump:\d+: .*defined 2 times",
        (f"{FADUMP}-2", "", (LINUX / FADUMP).read_text()),
    )
    expect(
        "ABI docs",
        ("warned", r"^Doc\S*fadump:\d+: .*Where", (FADUMP, "What:", "Where:")),
        ("passed", "", (FADUMP, "Primarily", "Mainly")),
        fault,
    )


def test_scripts_and_yaml(expect):
    python, perl, awk = (
        "scripts/bloat-o-meter",
        "scripts/checkstack.pl",
        "lib/raid/raid6/unroll.awk",
    )
    spec = "Documentation/netlink/specs/netdev.yaml"
    expect(
        "Python,Perl,awk,YAML",
        ("warned", "undefined name 'sis'", (python, "\nimport", "\nsis.exit()\nimport")),
        ("failed", "SyntaxError", (python, "sis.exit()", "sis.exit(")),
        ("passed", "", (perl, "use strict;", "use strict;\nmy $new = 1;")),
        ("failed", 'Global symbol "\\$old"', (perl, "my $new = 1;", "my $new = $old;")),
        ("passed", "", (awk, "BEGIN {", 'BEGIN {\n\tprint > "/nonexistent/file"')),
        ("failed", r"unroll.awk:\d+: syntax error", (awk, "BEGIN {", "BEGIN { )")),
        ("warned", "trailing spaces", (spec, "name: netdev\n", "name: netdev \n")),
        ("failed", r"netdev.yaml:\d+: .*'u33' is not", (spec, "type: u32", "type: u33")),
    )
