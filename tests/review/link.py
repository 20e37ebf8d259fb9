"""A link on loopback between the browser and the server, which a test can slow, stall or cut."""

import socket
import socketserver
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit


class Link(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address, delay):
        super().__init__(("127.0.0.1", 0), None)
        self.delay = delay
        self.is_cut = False
        self.loses_replies = False
        self.repeats = False  # whether each request arrives twice
        self.stalled = None  # Requests with these bytes wait until `flow`.
        self._flowing = threading.Event()
        self.lead_to(address)

    def lead_to(self, address):
        """As a tunnel on a fixed port does, also after the server has been started again."""
        parts = urlsplit(address)
        self._target = (parts.hostname, parts.port)
        self.address = f"http://127.0.0.1:{self.server_address[1]}{parts.path}"

    def stall(self, part):
        self._flowing.clear()
        self.stalled = part.encode()

    def flow(self):
        self.stalled = None
        self._flowing.set()

    def finish_request(self, client, _):
        with suppress(OSError), client.makefile("rb") as stream:
            head = []
            while (line := stream.readline()).strip():
                head.append(line)
            if not head or self.is_cut:
                return
            length = sum(int(line.split(b":")[1]) for line in head if line.lower().startswith(b"content-length"))
            request = b"".join(head) + b"\r\n" + stream.read(length)
            if (stalled := self.stalled) and stalled in head[0]:
                self._flowing.wait()
            time.sleep(self.delay)
            replies = [self._ask(request) for _ in range(1 + self.repeats)]
            if not self.loses_replies:
                client.sendall(replies[-1])

    def _ask(self, request):
        with socket.create_connection(self._target) as server, server.makefile("rb") as stream:
            server.sendall(request)
            return stream.read()
