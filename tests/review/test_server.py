"""Whom the server answers, and with what."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from click.testing import CliRunner
from PIL import Image

from captioner.cli import cli
from captioner.review.serving import serving
from tests.labels.people import shown
from tests.outputs.fake_captioner import paint

EDIT = {"do": "write", "id": 0, "text": "Mine", "was": ["A red thing."]}


def fetch(address, path="", call=None, **headers):
    """A `path` with a leading slash leaves out the secret. A header of None is not sent."""
    url = urlsplit(address)
    headers = ({"Origin": f"http://{url.netloc}"} if call else {}) | headers
    with closing(HTTPConnection(url.netloc, timeout=20)) as connection:
        connection.request(
            "POST" if call else "GET",
            path if path.startswith("/") else url.path + path,
            call and json.dumps(call),
            {name: value for name, value in headers.items() if value is not None},
        )
        response = connection.getresponse()
        response.body = response.read()
        return response


@pytest.fixture
def app(caption, session, stack):
    paint("a.png")
    caption(".", "-o", "c.csv")
    Path("b.png").write_text("private, and no picture")
    return stack.enter_context(serving(session(output="c.csv")))


def test_nothing_is_answered_without_the_secret_or_for_another_site(app):
    port = urlsplit(app.address).port
    refused = [
        *(fetch(app.address, x) for x in ("/", "/small/0", "/main.js", "/guess/", "/%ff/")),
        fetch(app.address, "/api", EDIT),
        fetch(app.address, Host=f"other.test:{port}"),
        fetch(app.address, "small/0", Origin="http://other.test"),
        fetch(app.address, "api", EDIT, Host="other.test", Origin="http://other.test"),
        *(
            fetch(app.address, "api", EDIT, Origin=origin)
            for origin in (None, "null", "http://other.test", f"http://127.0.0.1:{port + 1}")
        ),
    ]
    assert {response.status for response in refused} == {403}
    assert shown("c.csv") == {"a.png": "A red thing."}
    page = fetch(app.address, Host=f"localhost:{port}")
    assert "default-src 'none'" in page.getheader("Content-Security-Policy")
    assert (page.status, fetch(app.address, "api", EDIT).status) == (200, 200)
    assert shown("c.csv") == {"a.png": "Mine"}


def test_the_address_given_to_the_browser_works_once(app):
    assert fetch(app.invitation).getheader("Location") == urlsplit(app.address).path
    assert fetch(app.invitation).status == 403


def test_only_the_listed_pictures_are_served(app):
    paint("later.png")
    assert Image.open(io.BytesIO(fetch(app.address, "large/0").body)).format == "JPEG"
    paths = "small/1 small/2 small/-1 small/later.png a.png c.csv ../app.py small/../../c.csv api"
    assert {fetch(app.address, path).status for path in paths.split()} == {404}


@pytest.mark.parametrize(
    "wrong", [{"id": -1}, {"id": 2}, {"text": "a\0b"}, {"text": "\ud800"}, {"do": "close"}]
)
def test_a_wrong_request_changes_nothing(app, wrong):
    assert fetch(app.address, "api", EDIT | wrong).status == 400
    assert shown("c.csv") == {"a.png": "A red thing."}


def test_wrong_use_is_named(caption):
    paint("a.png")
    result = CliRunner().invoke(cli, ["review", "."])
    assert (result.exit_code, "-o FILE, --sidecar" in result.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = CliRunner().invoke(cli, ["review", ".", "--sidecar", "txt", "--port", port])
    assert (result.exit_code, f"Cannot use port {port}" in result.stderr) == (1, True)


@pytest.mark.skipif(os.name == "nt", reason="sends a signal")
def test_the_command_listens_on_loopback_alone_and_ends_with_a_count(caption):
    paint("a.png"), paint("b.png")
    caption(".", "--sidecar", "txt")
    command = [sys.executable, "-m", "captioner", "review", ".", "--sidecar", "txt", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            address = process.stdout.readline().decode().strip()
            sockets = psutil.Process(process.pid).net_connections("tcp")
            assert [x.laddr.ip for x in sockets] == ["127.0.0.1"]
            fetch(address, "api", EDIT)
            assert shown("txt")["a.png"] == "Mine"
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate(timeout=20)[1].endswith(
            b"1 written or approved, 1 left to do.\n"
        )
    assert process.returncode == 0
