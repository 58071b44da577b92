"""The options that a kernel must have for some of the guest's settings."""

from patchbed.errors import BadInput
from patchbed.guest import leaks
from patchbed.kbuild.kernel import Build, Kernel
from patchbed.kconfig import fragments
from patchbed.runs import provenance
from patchbed.settings import VmSettings


def require(kernel: Kernel, settings: VmSettings) -> None:
    """Raise BadInput, with the line that builds a kernel which has them."""
    needs = {
        "--numa": ["NUMA"] if settings.numa > 1 else [],
        # The second selects what writes VMCOREINFO, whose own name differs between versions.
        "--dump": ["FW_CFG_SYSFS", "PROC_KCORE"] if settings.dump else [],
        "--leaks": leaks.options(kernel) if settings.leaks else [],
    }
    if not (any(needs.values()) and kernel.dot_config.exists()):
        return
    final = fragments.values(kernel.dot_config)
    absent = {
        f"CONFIG_{name}=y": flag
        for flag, names in needs.items()
        for name in names
        if final.get(name, "n") == "n"
    }
    if absent:
        flags = " and ".join(dict.fromkeys(absent.values()))
        lines = [f"for {flags}, the kernel lacks {' '.join(absent)}"]
        if isinstance(kernel, Build):
            more = (word for option in absent for word in ("--config", option))
            lines.append(f"To build one that has it: {provenance.command(kernel, *more)}")
        raise BadInput("\n".join(lines))
