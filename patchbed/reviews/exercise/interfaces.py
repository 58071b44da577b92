"""What some code registers with the kernel, and the ordinary way to use that.

The tables are keyed on the kernel's interfaces. Their actions are those of the guest's `exercise`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from patchbed.kconfig.conditionals import without_comments
from patchbed.reviews.exercise.layout import SYSCALL
from patchbed.source.tree import Tree

MOST_OF_A_KIND, MOST_FILE_NAMES = 3, 40
WORD = r'"([\w.+-]+)"'


@dataclass(frozen=True)
class Interface:
    struct: str  # of which the code defines one
    member: str  # a pattern for the initializer that names it, with the name as its group
    action: str  # in which {} stands for that name
    options: tuple[str, ...] = ()  # the modules that the action needs
    header: str = ""  # If the name is a constant, this header has its number.

    def names(self, source: str) -> list[str]:
        bodies = re.findall(rf"(?s)\bstruct {self.struct}\s[^;=()]*=\s*\{{(.*?)\n\}}", source)
        return [name for body in bodies for name in re.findall(rf"(?s)\.{self.member}", body)]


# fmt: off
INTERFACES = (
    Interface("file_system_type", rf"name\s*= {WORD}(?!.*FS_REQUIRES_DEV)", "filesystem {}"),
    Interface("file_system_type", rf"name\s*= {WORD}(?=.*FS_REQUIRES_DEV)", "filesystem {}",
              ("BLK_DEV_LOOP",)),
    Interface("block_device_operations", r"(owner)", "disks"),
    Interface("elevator_type", r"(elevator_name)", "disks", ("BLK_DEV_NULL_BLK",)),
    Interface("Qdisc_ops", rf"id\s*=\s*{WORD}", "qdisc {}"),
    Interface("tcf_proto_ops", rf"kind\s*=\s*{WORD}", "classifier {}", ("NET_SCH_INGRESS",)),
    Interface("tc_action_ops", rf"kind\s*=\s*{WORD}", "classifier matchall {}",
              ("NET_SCH_INGRESS", "NET_CLS_MATCHALL")),
    Interface("rtnl_link_ops", rf"kind\s*=\s*{WORD}", "link {}"),
    Interface("tcp_congestion_ops", rf"name\s*=\s*{WORD}", "congestion {}"),
    Interface("inet_protosw", r"protocol\s*=\s*(IPPROTO_\w+)", "socket 2/{0} 10/{0}",
              header="include/uapi/linux/in.h"),
    Interface("net_proto_family", r"family\s*=\s*[AP](F_\w+)", "socket {0}/0 {0}/1 {0}/2",
              header="include/linux/socket.h"),
    Interface("genl_family", r"(name)", "netlink"),
    Interface("pernet_operations", r"(init|exit)", "link veth"),
    Interface("tty_ldisc_ops", r"num\s*=\s*(N_\w+)", "terminal {}",
              header="include/uapi/linux/tty.h"),
    Interface("key_type", rf"name\s*=\s*{WORD}", "key {}"),
    Interface("k_clock", r"(clock_getres)", "clocks"),
    Interface("trace_event_functions", r"(trace)", "probes"),
    Interface("shash_alg", rf"cra_driver_name\s*=\s*{WORD}", "crypto {}",
              ("CRYPTO_USER_API_HASH",)),
    Interface("skcipher_alg", rf"cra_driver_name\s*=\s*{WORD}", "crypto {}",
              ("CRYPTO_USER_API_SKCIPHER",)),
)

# A subsystem's core runs when a device registers with it. For the function that it exports for
# that, these are the option and the module of a device that needs no hardware.
EMULATORS = {
    "__devm_rtc_register_device": ("RTC_DRV_TEST", "rtc_test"),
    "__video_register_device": ("VIDEO_VIM2M", "vim2m"),
    "device_add_disk": ("BLK_DEV_NULL_BLK", "null_blk"),
    "drm_dev_register": ("DRM_VKMS", "vkms"),
    "gpiochip_add_data_with_key": ("GPIO_MOCKUP", "gpio_mockup"),
    "i2c_add_adapter": ("I2C_STUB", "i2c_stub"),
    "ieee80211_register_hw": ("MAC80211_HWSIM", "mac80211_hwsim"),
    "ieee802154_register_hw": ("IEEE802154_HWSIM", "mac802154_hwsim"),
    "mtd_device_parse_register": ("MTD_MTDRAM", "mtdram"),
    "pps_register_source": ("PPS_CLIENT_KTIMER", "pps_ktimer"),
    "rc_register_device": ("RC_LOOPBACK", "rc_loopback"),
    "register_framebuffer": ("FB_VIRTUAL", "vfb"),
    "scsi_add_host_with_dma": ("SCSI_DEBUG", "scsi_debug"),
    "snd_card_register": ("SND_DUMMY", "snd_dummy"),
    "usb_add_hcd": ("USB_DUMMY_HCD", "dummy_hcd"),
    "watchdog_register_device": ("SOFT_WATCHDOG", "softdog"),
    "wiphy_register": ("MAC80211_HWSIM", "mac80211_hwsim"),
}

# Debian's package for the mkfs of each filesystem that needs a device. The guest has e2fsprogs.
MKFS = {
    "btrfs": "btrfs-progs", "exfat": "exfatprogs", "ext2": "", "ext3": "", "ext4": "",
    "f2fs": "f2fs-tools", "hfsplus": "hfsprogs", "jfs": "jfsutils", "minix": "util-linux-extra",
    "msdos": "dosfstools", "nilfs2": "nilfs-tools", "udf": "udftools", "vfat": "dosfstools",
    "xfs": "xfsprogs",
}

# The stressor of stress-ng for each system call that no other action uses in depth.
STRESSORS = {
    "add_key": "key", "brk": "brk", "capget": "cap", "clone3": "clone", "close_range": "close",
    "dup3": "dup", "epoll_ctl": "epoll", "fanotify_mark": "fanotify", "fcntl": "fcntl",
    "flock": "flock", "futex": "futex", "get_mempolicy": "numa", "getdents64": "getdent",
    "getrandom": "getrandom", "inotify_add_watch": "inotify", "io_submit": "aiol",
    "io_uring_enter": "io-uring", "kcmp": "kcmp", "keyctl": "key", "madvise": "madvise",
    "membarrier": "membarrier", "memfd_create": "memfd", "mincore": "mincore", "mlock": "mlock",
    "move_pages": "numa", "mprotect": "mprotect", "mq_open": "mq", "mremap": "mremap",
    "msync": "msync", "munmap": "mmap", "name_to_handle_at": "handle", "pidfd_open": "pidfd",
    "ppoll": "poll", "prctl": "prctl", "process_vm_readv": "vm-rw", "ptrace": "ptrace",
    "rseq": "rseq", "rt_sigqueueinfo": "sigq", "sched_setattr": "schedpolicy",
    "seccomp": "seccomp", "signalfd4": "sigfd", "swapon": "swap",
    "tee": "tee", "userfaultfd": "userfaultfd", "waitid": "wait",
}
# fmt: on

# Code that every kernel has can be reached in any of these ways.
EVERYDAY = (
    *("clocks", "processes", "memory", "filesystem tmpfs", "terminal 0"),
    *("socket 1/0 2/0 10/0", "link veth", "netlink", "probes"),
)

FILE_NAMES = re.compile(
    r"\b\w*_ATTR\w*\(\s*([a-z]\w*)"
    rf"|\b(?:proc_(?:create|mkdir)|debugfs_create|trace\w*_create|kobject_create)\w*\(\s*{WORD}"
    rf"|\.procname\s*=\s*{WORD}"
)
PARAMETER = re.compile(r"^module_param\w*\((\w+)", re.MULTILINE)
NAMED_FILES = (
    Interface("miscdevice", rf"name\s*=\s*{WORD}", ""),
    Interface("cftype", rf"name\s*=\s*{WORD}", ""),
)
STANDS_ALONE = re.compile(r"^(?:module_init|(?:module|builtin)_\w+(?:driver|device))\(", re.M)
IS_DRIVER = re.compile(r"^(?:MODULE_DEVICE_TABLE|(?:module|builtin)_\w+_driver\w*)\(", re.M)


@dataclass(frozen=True)
class Use:
    action: str
    options: tuple[str, ...] = ()


def uses(
    tree: Tree,
    file: str,
    *,
    module: str = "",
    is_linked_with: Callable[[str], bool] = lambda _: True,
) -> list[Use]:
    """Return ways to run a file's code.

    A file that is only a part of something runs when its neighbours do. `is_linked_with` tells
    from a neighbour's source whether that is in the same `module`, or in vmlinux too.
    """
    own, stem = _source(tree, file), PurePosixPath(file).stem.replace("-", "_")
    is_part = module != stem if module else not STANDS_ALONE.search(own)
    neighbours = (_source(tree, name) for name in (_neighbours(tree, file) if is_part else ()))
    sources = [own, *filter(is_linked_with, neighbours)]

    found = [] if IS_DRIVER.search(own) else list(_emulated(tree, file))
    found += (use for interface in INTERFACES for use in _uses(tree, file, interface, sources))
    if names := _file_names(own, with_parameters=not module):
        found.append(Use(" ".join(["named", *names])))
    stressors = _stressors([own]) or (_stressors_nearby(tree, file) if is_part else [])
    if stressors:
        found.append(Use(" ".join(["stress", *stressors[:MOST_OF_A_KIND]])))
    return list(dict.fromkeys(found))


def packages(action: str) -> list[str]:
    """Return those of Debian's packages that the guest must have for an action."""
    name, _, argument = action.partition(" ")
    package = {"stress": "stress-ng", "filesystem": MKFS.get(argument)}.get(name)
    return [package] if package else []


def _source(tree: Tree, file: str) -> str:
    """A name may be a macro for a string, which is put in its place."""
    text = without_comments(tree.repo.read(tree.id, file))
    strings = dict(re.findall(r'^#define\s+([A-Z_]+)\s+("[\w.+-]+")\s*$', text, re.MULTILINE))
    return re.sub(r"\b[A-Z_]+\b", lambda word: strings.get(word[0], word[0]), text)


def _neighbours(tree: Tree, file: str) -> list[str]:
    """Return the files that register something, beside a file or else one directory up."""
    structs = "|".join(interface.struct for interface in INTERFACES)
    pattern = f"struct ({structs})[[:space:]][^;=()*]*= *[{{]"
    near = PurePosixPath(file).parents
    for folder in [near[0], *([near[1]] if len(near) > 3 else [])]:
        if found := tree.repo.files_with(tree.id, pattern, f"{folder}/*.c"):
            return [name for name in found if name != file]
    return []


def _uses(tree: Tree, file: str, interface: Interface, sources: Sequence[str]) -> Iterator[Use]:
    names = list(dict.fromkeys(name for source in sources for name in interface.names(source)))
    if "BLK_DEV_LOOP" in interface.options:
        names = [name for name in names if name in MKFS]
    names.sort(key=lambda name: name not in file)
    for name in names[:MOST_OF_A_KIND]:
        if interface.header:
            header = tree.repo.read(tree.id, interface.header)
            if not (number := re.search(rf"\bA?{name}\s+(?:= )?(\d+)\b", header)):
                continue
            name = number[1]
        yield Use(interface.action.format(name), interface.options)


def _emulated(tree: Tree, file: str) -> Iterator[Use]:
    exported = f"^EXPORT_SYMBOL[A-Z_]*[(]({'|'.join(EMULATORS)})[,)]"
    for core in tree.repo.files_with(tree.id, exported, f"{PurePosixPath(file).parent}/*.c"):
        for function in re.findall(exported, tree.repo.read(tree.id, core), re.MULTILINE):
            option, module = EMULATORS[function]
            yield from (Use(f"{action} {module}", (option,)) for action in ("served", "reload"))


def _file_names(source: str, *, with_parameters: bool) -> list[str]:
    names = ["".join(groups) for groups in FILE_NAMES.findall(source)]
    names += (name for interface in NAMED_FILES for name in interface.names(source))
    names += (f"parameters/{name}" for name in PARAMETER.findall(source) if with_parameters)
    return list(dict.fromkeys(names))[:MOST_FILE_NAMES]


def _stressors(sources: Iterable[str]) -> list[str]:
    calls = (call for source in sources for call in SYSCALL.findall(source))
    return list(dict.fromkeys(STRESSORS[call] for call in calls if call in STRESSORS))


def _stressors_nearby(tree: Tree, file: str) -> list[str]:
    """Return those for a file's directory, if that serves only a few system calls."""
    pattern = f"^SYSCALL_DEFINE.[(]({'|'.join(STRESSORS)})[,)]"
    files = tree.repo.files_with(tree.id, pattern, f"{PurePosixPath(file).parent}/*.c")
    few = files if len(files) <= MOST_OF_A_KIND else []
    return _stressors(tree.repo.read(tree.id, name) for name in few)
