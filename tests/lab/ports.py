"""TCP ports that no other lab on this machine will take."""

import random
import socket

# Below the ephemeral range, so that no outgoing connection takes a port while its server restarts.
PORT_RANGE = (20000, 30000)

_reservations: list[socket.socket] = []


def free_port(address: str = "127.0.0.1") -> int:
    """Reserve a TCP port until this process ends. Holding the UDP port of the same number is the lock."""
    chooser = random.SystemRandom()  # Seeded tests must not all walk the same ports.
    for _ in range(100):
        port = chooser.randrange(*PORT_RANGE)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((address, port))
            with socket.socket() as trial:
                trial.bind((address, port))
        except OSError as error:
            reservation.close()
            last_error = error
        else:
            _reservations.append(reservation)
            return port
    raise last_error
