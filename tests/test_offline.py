"""The guard against the network. Nothing here is addressed beyond this machine."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    "event",
    [("socket.connect", None, ("192.0.2.1", 80)), ("socket.getaddrinfo", "data.invalid", 80)],
)
def test_an_attempt_is_refused_and_fails_the_test(guard, event):
    with pytest.raises(PermissionError):
        sys.audit(*event)  # only the announcement, with no socket behind it

    with pytest.raises(pytest.fail.Exception, match="network"):
        guard.check()


def test_so_does_a_request_from_a_child_process(guard, monkeypatch):
    monkeypatch.delenv("no_proxy")  # so that a local address stands for a far one
    url = f"{guard.address}/file"
    script = f"from urllib.request import urlopen; urlopen({url!r})"

    assert b"403" in subprocess.run([sys.executable, "-c", script], capture_output=True).stderr

    with pytest.raises(pytest.fail.Exception, match=f"GET {url}"):
        guard.check()
