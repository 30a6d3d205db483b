"""A share offers the scheduler nothing that is not there, and never trips a kubelet."""

from chaos.reading import is_held_share, units_in_blocks
from soak import facts


def no_share_is_written_as_zero(watcher, before, after):
    """A kubelet that has been reset does write zeros, together with its new boot ID."""
    if before and after and _boot_id(before) == _boot_id(after):
        for share, units in _written(before, after):
            assert units > 0, f"{share} is published as 0"


def a_held_share_has_its_blocks(watcher, before, after):
    for share, units in _written(before, after) if before and after else ():
        if is_held_share(share):
            blocks = units_in_blocks(watcher, after["metadata"]["name"], share)
            assert units <= blocks, f"{share} offers {units} units, and has blocks for {blocks}"


def a_block_leaves_after_its_share(watcher, before, after):
    """One that turns Lost under its pods stays on its node, and gives nothing to anybody else."""
    if not (before and after and facts.reservation_of(before) and facts.holds(before)):
        return
    name, share = before["status"]["nodeName"], facts.held_share(before)
    if facts.place(after) != facts.place(before) and facts.phase(after) != "Lost" and watcher.find("Node", name):
        offered = facts.published(watcher.find("Node", name)).get(share, 0)
        assert offered <= units_in_blocks(watcher, name, share), f"a block has left {name} while {share} offered it"


def _written(before, after):
    return facts.published(after).items() - facts.published(before).items()


def _boot_id(node):
    return node["status"]["nodeInfo"]["bootID"]
