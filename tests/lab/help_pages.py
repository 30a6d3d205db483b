"""Prints, as JSON, the --help of the given scripts and of their subcommands.

The scripts run in this process, because starting each anew takes over a second. Run it with the Python that they use.
"""

import io
import json
import re
import runpy
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path


def help_pages(script: str, *words: str) -> dict[str, str]:
    sys.argv = [script, *words, "--help"]
    with redirect_stdout(io.StringIO()) as page, suppress(SystemExit):
        runpy.run_path(script, run_name="__main__")
    pages = {" ".join([Path(script).name, *words]): page.getvalue()}
    # argparse indents subcommands, and nothing else, by four spaces.
    for subcommand in re.findall(r"^ {4}([a-z][\w-]*)(?: {2}|$)", page.getvalue(), re.MULTILINE):
        pages |= help_pages(script, *words, subcommand)
    return pages


if __name__ == "__main__":
    print(json.dumps({name: page for script in sys.argv[1:] for name, page in help_pages(script).items()}))
