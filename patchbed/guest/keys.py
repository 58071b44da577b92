"""The SSH keys of one boot: ours, and the guest's, which we make so that we can pin it."""

import os
from pathlib import Path

import paramiko
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from patchbed.guest.machine import KEYS


def generate(folder: Path, guest_root: Path) -> None:
    """Put our halves in a folder, and the guest's under its root."""
    for name in KEYS:
        key = Ed25519PrivateKey.generate()
        encoding, kind = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH
        with open(folder / name, "wb", opener=lambda p, flags: os.open(p, flags, 0o600)) as file:
            file.write(key.private_bytes(encoding, kind, serialization.NoEncryption()))

    # Dropbear has a format of its own for private keys.
    host_key = paramiko.Message()
    host_key.add_string("ssh-ed25519")
    host_key.add_string(key.private_bytes_raw() + key.public_key().public_bytes_raw())
    (guest_root / "etc/dropbear").mkdir(parents=True)
    (guest_root / "etc/dropbear/host_key").write_bytes(host_key.asbytes())

    authorized = guest_root / "root/.ssh/authorized_keys"
    authorized.parent.mkdir(parents=True)
    authorized.write_text(f"ssh-ed25519 {load(folder, 'client_key').get_base64()}\n")
    for path in (authorized, authorized.parent, authorized.parent.parent):
        path.chmod(0o700)  # Whatever the umask, Dropbear insists.


def load(folder: Path, name: str) -> paramiko.Ed25519Key:
    return paramiko.Ed25519Key(filename=str(folder / name))
