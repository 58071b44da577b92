"""What to leave out of a config that someone else wrote, such as the reporter of a bug.

It must not make the build read a file of this host or run a command, nor keep the guest from
booting.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from patchbed.errors import BadInput
from patchbed.files import printable
from patchbed.kconfig import fragments
from patchbed.kconfig.config_files import ConfigFile
from patchbed.kconfig.fragments import Option
from patchbed.source.tree import Tree

# Options that name files for the build to read, or to put into the kernel.
FILE_OPTION = re.compile(
    r"SYSTEM_(TRUSTED_KEYS|REVOCATION_KEYS|BLACKLIST_HASH_LIST)|MODULE_SIG_KEY|INITRAMFS_SOURCE"
    r"|EXTRA_FIRMWARE|UNUSED_KSYMS_WHITELIST|IPE_BOOT_POLICY|\w+_(FILE|KEYDIR)"
)
# Options with a path that only the running kernel opens. Any other path may be one of the host.
GUEST_PATH = re.compile(
    r"(MODPROBE|UEVENT_HELPER|STATIC_USERMODEHELPER|IMA_X509|EVM_X509)_PATH|SECURITY_TOMOYO_\w+"
    r"|CMDLINE|DEFAULT_INIT"
)
LEAVES_THE_TREE = re.compile(r"(^|\s)[/~]|(^|[\s/])\.\.($|[\s/])")
# make reads the config as a makefile, and pastes strings into shell commands.
SHELL_SYNTAX = re.compile(r"""[$`;|&<>'"\\]""")
# Options that describe how one machine boots. The guest has its own command line and devices.
BOOT_OPTION = re.compile(
    r"CMDLINE(_BOOL|_EXTEND|_FALLBACK|_FROM_BOOTCONFIG)?|BOOT_CONFIG_EMBED(_FILE)?|DEFAULT_INIT"
    r"|ACPI_CUSTOM_DSDT(_FILE)?|BUILTIN_DTB(_NAME|_SOURCE)?|INITRAMFS_FORCE|PM_STD_PARTITION"
    r"|PSTORE_BLK_BLKDEV|STATIC_USERMODEHELPER(_PATH)?|MODPROBE_PATH"
)
IGNORES_OUR_COMMAND_LINE = {"CMDLINE_OVERRIDE", "CMDLINE_FORCE"}
DEFAULTS = {
    "EXTRA_FIRMWARE_DIR": '"/lib/firmware"',
    "MODPROBE_PATH": '"/sbin/modprobe"',
    "MODULE_SIG_KEY": '"certs/signing_key.pem"',  # kbuild makes that key.
}


def usable_options(
    file: ConfigFile, tree: Tree, notes: list[str], *, of_a_machine: bool
) -> Iterator[Option]:
    """Yield those options of someone else's config that can be used here, and note the others."""
    options = []
    for number, line in enumerate((file.text or "").split("\n"), start=1):
        try:
            options += fragments.parse(line, f"{file.name}:{number}")
        except BadInput:  # kbuild also passes over such a line.
            notes.append(f"not granted: {file.name}:{number} cannot be read")
    directory = fragments.last_of_each(options).get("EXTRA_FIRMWARE_DIR")
    firmware = directory.value if directory else DEFAULTS["EXTRA_FIRMWARE_DIR"]
    for option in options:
        if reason := _objection(option, tree, firmware[1:-1], of_a_machine=of_a_machine):
            notes.append(printable(f"not granted: {option}: {reason}"))
        else:
            yield replace(option, required=False, pursued=not file.whole, listed=True)


def _objection(option: Option, tree: Tree, firmware: str, *, of_a_machine: bool) -> str:
    """Return why an option must be left out, or "". `firmware` is EXTRA_FIRMWARE_DIR."""
    name, value = option.name, option.value
    if value in ("n", '""', DEFAULTS.get(name)):
        return ""
    if name in IGNORES_OUR_COMMAND_LINE or (of_a_machine and BOOT_OPTION.fullmatch(name)):
        return "it is for booting another machine"
    if not value.startswith('"'):
        return ""
    if SHELL_SYNTAX.search(text := value[1:-1]):
        return "make or the shell would take a part of it for a command"
    if FILE_OPTION.fullmatch(name):
        paths = [f"{firmware}/{w}" if name == "EXTRA_FIRMWARE" else w for w in text.split()]
        return "" if all(_has(tree, path) for path in paths) else "the tree has no such file"
    if LEAVES_THE_TREE.search(text) and not GUEST_PATH.fullmatch(name):
        return "it names a path outside the tree"
    return ""


def _has(tree: Tree, path: str) -> bool:
    is_plain = re.fullmatch(r"[\w./+,@-]+", path) and not LEAVES_THE_TREE.search(path)
    return bool(is_plain and tree.repo.entries(tree.id, [path]))
