"""The room's parts that belong to no one course."""

from warpgrade.lti.client import Client
from warpgrade.queue.jobs import Queue
from warpgrade.queue.routine import Routine
from warpgrade.service.lms import courier
from warpgrade.service.lms.keys import Keys
from warpgrade.service.lms.launches import Launches
from warpgrade.service.lms.picker import Picker
from warpgrade.service.lms.platforms import Platforms


class Lms:
    def __init__(self, queue: Queue, signing_key: str) -> None:
        database = queue.database
        self.keys = Keys(database)
        self._client = client = Client(self.keys.signing)
        self.platforms, self.picker = Platforms(database, client), Picker(database, self.keys)
        self.launches, self.courier = Launches(database, client, signing_key), courier.Courier(queue, client)
        self.dispatching = Routine("dispatch of errands", self.courier.dispatch, courier.SECONDS)

    def close(self) -> None:
        self.courier.close()
        self.dispatching.close()
        self._client.close()
