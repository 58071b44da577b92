"""Fetching a thread from lore, or from the public-inbox archive that b4 is set up to use."""

import argparse
import contextlib
import re
from collections.abc import Generator
from http import HTTPStatus
from typing import Any
from urllib.parse import quote_plus

import b4
from liblore import LoreNode, RemoteError

from patchbed.errors import BadInput, HostError
from patchbed.progress import Progress
from patchbed.source import limits
from patchbed.source.mail import mailbox

SECONDS_TO_DOWNLOAD = 300


def fetch(wanted: str, progress: Progress) -> tuple[str, list[mailbox.RawMessage]]:
    """Return the message id in an id or a URL, and the messages of its thread."""
    b4.LORENODE = None  # Otherwise b4 reuses the server of an earlier call.
    msgid = message_id(wanted)

    with b4.get_lore_node() as server:
        progress.say(f"fetching {msgid} from {server.url}")
        # b4's own download unpacks whatever it is sent, however large.
        url = f"{server.url}/{quote_plus(msgid)}/t.mbox.gz"
        chunks, limit = _body(server, url, msgid), mailbox.MAX_BYTES
        try:
            content = b"".join(limits.download(chunks, limit=limit, seconds=SECONDS_TO_DOWNLOAD))
        except limits.TooLarge as error:
            raise BadInput(f"cannot fetch {url}: {error}. Save the series alone.") from None
        except (RemoteError, OSError, ValueError) as error:
            raise HostError(
                f"cannot fetch {url}: {error}\nSave the thread as an mbox, and use --mail."
            ) from None
    return msgid, mailbox.unpack([(url, content)])


def _body(server: LoreNode, url: str, msgid: str) -> Generator[bytes, None, None]:
    with server.request("GET", url, stream=True, hooks={"response": _close_redirect}) as answer:
        if answer.status_code == HTTPStatus.NOT_FOUND:
            raise BadInput(f"{server.url} has no message {msgid}")
        answer.raise_for_status()
        yield from answer.iter_content(limits.CHUNK)


def _close_redirect(response: Any, **_: object) -> None:
    """requests would read the body of a redirect, however long it is."""
    if response.is_redirect:
        response.close()


def message_id(wanted: str) -> str:
    """Extract the id. If the URL is of another archive, b4 switches to that archive."""
    b4.setup_config(argparse.Namespace(config={}))
    bare = re.split(r"[#?]", wanted)[0].replace("%40", "@") if "://" in wanted else wanted
    with contextlib.suppress(ValueError):
        found = b4.parse_msgid(bare)
        if re.fullmatch(r"\S+@\S+", found) and found.isprintable() and "://" not in found:
            return found
    raise BadInput(f"{wanted!r} is neither a message id nor the URL of a message")
