"""The command's entry: it runs a verb, and turns whatever stops it into one message and an exit status."""

import errno
import sys
from collections.abc import Sequence

from cyclopts import CycloptsError

from alveus.cli.commands import app
from alveus.runtime.compute import wait_briefly
from alveus.runtime.errors import AlveusError
from alveus.runtime.memory import collect_seldom

REFUSED = 2
INTERRUPTED = 130


def main() -> None:
    collect_seldom()
    wait_briefly()
    sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """The exit status: 0 done, 1 done but some scans failed, 2 refused."""
    try:
        return int(app(arguments, exit_on_error=False, print_error=False) or 0)
    except CycloptsError as error:
        return _stop(f"{error} See `alveus --help`.")
    except AlveusError as error:
        return _stop(str(error))
    except BrokenPipeError:  # as in `alveus methods | head`
        return 0
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return _stop(
                f"The disk is full{f' at {error.filename}' if error.filename else ''} ({error.strerror}). "
                "Free some space, or move the cache with --cache; the same command then resumes."
            )
        if error.filename is None:
            raise
        return _stop(f"{error.filename}: {error.strerror}. Check the path and its permissions.")
    except KeyboardInterrupt:
        return _stop("Stopped. The same command resumes.", INTERRUPTED)


def _stop(message: str, status: int = REFUSED) -> int:
    print(f"alveus: {message}", file=sys.stderr)
    return status
