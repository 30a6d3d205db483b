"""`python -m node COMMAND...` fetches what the tier needs, then runs the command in the sandbox."""

import sys

from lab.binaries import binaries_folder
from lab.errors import LabError
from node import sandbox, supplies

try:
    supplies.check_machine()
    # The sandbox has no network.
    binaries_folder()
    supplies.crun()
    supplies.base_filesystem()
except LabError as error:
    sys.exit(str(error))
sandbox.execute(sys.argv[1:])
