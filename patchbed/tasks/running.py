"""What the tasks that run a guest share: their runner, and how they show a report and exit."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from invoke.context import Context
from invoke.exceptions import Exit

from patchbed import settings
from patchbed.files import printable
from patchbed.guest import boot_flags
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.progress import Progress
from patchbed.settings import VmSettings
from patchbed.tasks.base import build_settings, existing, vm_settings, workspace
from patchbed.tasks.output import ShownProgress, say

if TYPE_CHECKING:
    from patchbed.kbuild.builder import Builder
    from patchbed.runs.report import Case, Report
    from patchbed.runs.runner import Runner
    from patchbed.runs.suite import Prepared, Suite
    from patchbed.runs.verdict import Verdict

ALLOW_REPORT = "accept the kernel reports that match this regular expression; may be repeated"
COMPARE = "also run them without the series, and say what it changed"
REPEAT = "run it this many times, say how often it failed, and keep the first failure's results"
LEAKS = "end with kmemleak, and report what two scans both find"
BUILD = "build a kernel with the options that the tests need, if the selected one lacks any"
JSON = "print one JSON object"
COMMAND_FLAGS = {
    "copy": "a file or directory to put into the command's directory; may be repeated",
    "compile": "a C file to build for the guest, into the command's directory; may be repeated",
    "module": "the directory of a module to build, into the command's directory; may be repeated",
}
CFLAGS = "more flags for the compiler of --compile, such as '-O2 -DN=4'"


def guest_settings(c: Context, kernel: Kernel, **flags: Any) -> VmSettings:
    """The settings, then the flags of the last `boot`, then this task's own."""
    vm = boot_flags.apply(workspace(c), vm_settings(c), kernel.arch, kernel.trust)
    return with_bpftool(c, kernel, with_flags(vm, **flags))


def with_bpftool(c: Context, kernel: Kernel, vm: VmSettings) -> VmSettings:
    if not vm.bpftool:
        return vm
    from patchbed.suites.selftests import bpf_tools
    from patchbed.suites.selftests.builder import SelftestBuilder

    build = Build.of(kernel, needed_by="--bpftool")
    program = bpf_tools.bpftool(SelftestBuilder.beside(builder_for(c), build))
    return dataclasses.replace(vm, programs=[*vm.programs, str(program)])


def with_flags(vm: VmSettings, **flags: Any) -> VmSettings:
    given = {name: value for name, value in flags.items() if value is not None}
    checked = settings.parse(VmSettings, given)
    return boot_flags.override(vm, {name: getattr(checked, name) for name in given})


def runner_for(c: Context, vm: VmSettings, results: Path | None = None, **options: Any) -> "Runner":
    from patchbed.runs.runner import Runner

    return Runner(workspace(c).build, vm, results, ShownProgress(), **options)


def builder_for(c: Context, progress: Progress | None = None) -> "Builder":
    from patchbed.kbuild import request

    return request.builder_for(workspace(c), build_settings(c), progress or ShownProgress())


def kernel_for(c: Context, suite: "Suite", selected: Kernel) -> Kernel:
    """The selected kernel, or another of its tree if that lacks options which the suite needs."""
    if not (suite.config and isinstance(selected, Build)):
        return selected
    from patchbed.kbuild import fitting

    with ShownProgress() as progress:
        return fitting.kernel_with(builder_for(c, progress), selected, suite.config)


def user_code(
    builder: "Builder", programs: list[str] | None, modules: list[str] | None, cflags: str
) -> "Callable[[Kernel], Prepared]":
    """What builds the files of --compile and --module for a kernel."""
    from patchbed.suites.user_code import UserCode

    return UserCode(builder, existing(programs), existing(modules), cflags).build


def show_case(case: "Case") -> None:
    from patchbed.runs import terminal

    print(printable(terminal.case(case)), flush=True)


def fail_with(case: "Case") -> None:
    from patchbed.runs import terminal, verdict

    say(terminal.trouble(case))
    conclude(verdict.of_case(case))


def show_kernel_side(report: "Report", *, tests_too: bool = False) -> None:
    """The reports that were allowed, and the trouble that no test has shown as its own."""
    from patchbed.runs import terminal

    for case in report.cases if tests_too else (report.boot, report.after):
        if case.outcome.trouble:
            say(terminal.trouble(case))
    for headline in report.allowed:
        say(terminal.allowed(headline))


def conclude(result: "Verdict", results: Path | None = None) -> None:
    where = f". Results: {results}" if results else ""
    if not result.ok:
        raise Exit(printable(f"patchbed: error: {result.summary}{where}"), result.status)
    say(result.summary + where)


def conclude_quietly(report: "Report") -> None:
    """For a user's own command: pass its status on, and print only the kernel's trouble."""
    from patchbed.runs import verdict

    show_kernel_side(report, tests_too=True)
    result = verdict.of(report)
    if report.worst.outcome.trouble:
        conclude(result)
    if not result.ok:
        raise Exit(code=result.status)
