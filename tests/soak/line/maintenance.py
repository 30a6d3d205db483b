"""A node under maintenance takes no new holds, and loses none."""

from soak import facts


def check_write(decision, write, before, after):
    """By what the binder knew when it planned the write to this claim."""

    def is_maintained(claim):
        node = decision.known.get(("Node", claim["status"]["nodeName"]))
        return node and facts.is_under_maintenance(node, decision.time)

    key = facts.key_of(after)
    if facts.holds(before) and facts.phase(after) == "Lost":
        assert not is_maintained(before), f"{key} is Lost during a maintenance"
    # The scheduler places on-demand pods, and a Lost claim whose pod runs on can only return to it.
    is_placed = facts.holds(after) and facts.place(after) != facts.place(before)
    if is_placed and not facts.is_on_demand(after) and write.summary != "returned":
        assert not is_maintained(after), f"{key} is given a node under maintenance"
