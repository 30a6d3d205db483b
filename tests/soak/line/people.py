"""A hoster who maintains nodes."""

from datetime import timedelta

from lab.paper_cluster import GRACE
from soak.on_demand.people import PeopleOnDemand


class PeopleInLine(PeopleOnDemand):
    def __init__(self, storm):
        super().__init__(storm)
        self._in_outages += [self.maintain]
        self.actions += [self.maintain] * 3

    def maintain(self):
        """Some are ended early, and others run out."""
        storm, name = self._storm, self._pick(self._nodes)
        if not storm.find("Node", name):
            return
        if self._chance(0.5):
            storm.maintain(name, None)
            storm.set_ready(name, True)
            return
        storm.maintain(
            name, storm.now + self._pick([timedelta(seconds=10), GRACE, 4 * GRACE]), cordon=self._chance(0.6)
        )
        if self._chance(0.5):
            storm.set_ready(name, False)
