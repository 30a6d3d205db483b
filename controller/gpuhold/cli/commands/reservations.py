"""kubectl gpu reservations"""

from argparse import Namespace

from rich.text import Text

from gpuhold.cli.command import Command
from gpuhold.cli.output import Report
from gpuhold.cli.session import Session, place
from gpuhold.cli.views.reservations import reservations_table, summary


async def run(session: Session, _: Namespace) -> Report:
    """Lists reservations. COUNT is the units of one block, and BLOCKS how many are held, or booked, of those that
    are wanted. HELD and USED are units; USED can lag by a few seconds."""
    found = await session.reservations(session.namespace)
    hints: list[str | Text] = [] if found else [f"There are no reservations in {place(session.namespace)}."]
    if waiting := next((each for each in found if each.waiting), None):
        hints.append(f"To learn why one waits: kubectl gpu explain reservation/{waiting.name} -n {waiting.namespace}")
    table = reservations_table(found, session.now(), with_namespace=not session.namespace)
    return Report({"items": [summary(each) for each in found]}, [table], hints)


COMMAND = Command(
    name="reservations", summary="reservations, and how much of each is in use", examples=("", "-A"), run=run
)
