"""Fetching a thread from lore, or from the public-inbox archive that b4 is set up to use."""

import argparse
import contextlib
import re
from http import HTTPStatus
from urllib.parse import quote_plus

import b4
from liblore import RemoteError

from patchbed.errors import BadInput, HostError
from patchbed.progress import Progress
from patchbed.source.mail import mailbox


def fetch(wanted: str, progress: Progress) -> tuple[str, list[mailbox.RawMessage]]:
    """Return the message id in an id or a URL, and the messages of its thread."""
    b4.LORENODE = None  # Otherwise b4 reuses the server of an earlier call.
    msgid = message_id(wanted)

    with b4.get_lore_node() as server:
        progress.say(f"fetching {msgid} from {server.url}")
        # b4's own download unpacks whatever it is sent, however large.
        url, content = f"{server.url}/{quote_plus(msgid)}/t.mbox.gz", bytearray()
        try:
            with server.request("GET", url, stream=True) as response:
                if response.status_code == HTTPStatus.NOT_FOUND:
                    raise BadInput(f"{server.url} has no message {msgid}")
                response.raise_for_status()
                for chunk in response.iter_content(1 << 20):
                    content += chunk
                    if len(content) > mailbox.MAX_BYTES:
                        break
        except (RemoteError, OSError, ValueError) as error:
            raise HostError(
                f"cannot fetch {url}: {error}\nSave the thread as an mbox, and use --mail."
            ) from None
    return msgid, mailbox.unpack([(url, bytes(content))])


def message_id(wanted: str) -> str:
    """Extract the id. If the URL is of another archive, b4 switches to that archive."""
    b4.setup_config(argparse.Namespace(config={}))
    bare = re.split(r"[#?]", wanted)[0].replace("%40", "@") if "://" in wanted else wanted
    with contextlib.suppress(ValueError):
        found = b4.parse_msgid(bare)
        if re.fullmatch(r"\S+@\S+", found) and found.isprintable() and "://" not in found:
            return found
    raise BadInput(f"{wanted!r} is neither a message id nor the URL of a message")
