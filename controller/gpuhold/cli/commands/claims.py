"""kubectl gpu claims"""

from argparse import Namespace

from rich.text import Text

from gpuhold.cli.command import Command
from gpuhold.cli.output import Report
from gpuhold.cli.session import Session, place
from gpuhold.cli.views.claims import claims_table, summary


async def run(session: Session, _: Namespace) -> Report:
    """Lists claims with their nodes, their users and the reason why any of them waits. A reservation's blocks
    are claims too, and so is what an on-demand pod holds."""
    claims = await session.claims(session.namespace)
    hints: list[str | Text] = [] if claims else [f"There are no claims in {place(session.namespace)}."]
    if waiting := next((claim for claim in claims if claim.waiting), None):
        hints.append(f"To learn why a claim waits: kubectl gpu explain {waiting.name} -n {waiting.namespace}")
    if any(claim.expired for claim in claims):
        hints.append("An Expired claim holds and costs nothing. It stays until 'kubectl gpu release' deletes it.")
    if any(claim.reservation for claim in claims):
        hints.append("'kubectl gpu reservations' shows how much of each reservation is in use.")
    table = claims_table(claims, session.now(), with_namespace=not session.namespace)
    return Report({"items": [summary(claim) for claim in claims]}, [table], hints)


COMMAND = Command(name="claims", summary="claims, their nodes and their users", examples=("", "-A"), run=run)
