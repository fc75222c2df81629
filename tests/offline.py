"""Keeps the tests, and the programs that they start, off the network."""

import os
import socketserver
import sys
import threading
from ipaddress import ip_address

import pytest

LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")
SENDS = ("socket.connect", "socket.sendto")
PROXIES = ("http_proxy", "https_proxy", "PIP_PROXY")


def is_local(host):
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost")


class Guard:
    """Refuses and lists each attempt: by an audit hook in this process, and as others' proxy."""

    def __init__(self):
        self.attempts, self.is_closed = [], False
        self.usual = {name: os.environ.get(name) for name in ("no_proxy", *PROXIES)}
        attempts = self.attempts

        class Refusal(socketserver.StreamRequestHandler):
            def handle(self):
                attempts.append(self.rfile.readline().decode().strip())
                self.wfile.write(b"HTTP/1.0 403 Tests may not use the network\r\n\r\n")

        proxy = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refusal)
        proxy.daemon_threads = True
        self.address = f"http://127.0.0.1:{proxy.server_address[1]}"
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        sys.addaudithook(self.audit)

    def audit(self, event, arguments):
        if event in LOOKUPS:
            host = arguments[0]
        elif event in SENDS and isinstance(arguments[1], tuple):  # else it is a Unix socket
            host = arguments[1][0]
        else:
            return

        if self.is_closed and not is_local(host):
            self.attempts.append(host)
            raise PermissionError(f"Tests may not use the network: {host}")

    def close(self, patch):
        patch.setattr(self, "is_closed", True)
        patch.setenv("no_proxy", "localhost,127.0.0.1,::1")

        for name in PROXIES:
            patch.setenv(name, self.address)

    def open(self, patch):
        patch.setattr(self, "is_closed", False)

        for name, value in self.usual.items():
            patch.delenv(name) if value is None else patch.setenv(name, value)

    def check(self):
        """Fails if there was an attempt since the last check, even one whose error was caught."""
        attempts, self.attempts[:] = [*self.attempts], []

        if attempts:
            pytest.fail(f"The test reached for the network: {attempts}. See docs/development.md.")
