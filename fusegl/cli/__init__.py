"""The `fusegl` command. Only `main` is public."""

import os
import sys
from collections.abc import Sequence

from fusegl.cli.mistakes import explain
from fusegl.cli.options import parse


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, by default the process's, and returns its exit status."""
    options = parse(argv)
    try:
        status = int(options.command(options))
        sys.stdout.flush()  # so that a closed pipe shows here, and not while Python exits
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        with open(os.devnull, "w") as nowhere:  # Python flushes once more
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        return _fail("the pipe was closed before all was printed", 141)
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        return _fail(explain(error), 1)
    return status


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
