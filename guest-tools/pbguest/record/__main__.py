"""Record by the plan in a file, until the command or our standard input ends.

The output is one JSON object a line. The last has the type "exit", "refused" or "fault".
"""

import contextlib
import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from pbguest import wire
from pbguest.record.plan import Refused
from pbguest.record.recording import Recording
from pbguest.ubpf.hooks import HookFault


def emit(items: Iterable[dict[str, object]]) -> None:
    sys.stdout.write("".join(f"{json.dumps(item)}\n" for item in items))
    sys.stdout.flush()


def main() -> None:
    # The host kills the group of a command that it gives up. We must live to remove our probes.
    os.setpgid(0, 0)
    file = Path(sys.argv[1])
    plan, options = json.loads(file.read_text(), object_hook=wire.decode)
    file.unlink()  # This is the command's folder.
    ending: dict[str, object]
    try:
        with contextlib.ExitStack() as stack:
            ending = {"type": "exit", "status": Recording(plan, options, emit, stack).run()}
    except HookFault as fault:
        ending = {"type": "fault", "error": str(fault)}
    except Refused as error:
        ending = {"type": "refused", "error": str(error)}
    except OSError as error:
        ending = {"type": "refused", "error": error.strerror or str(error)}
    emit([ending])


if __name__ == "__main__":
    main()
