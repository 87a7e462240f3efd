"""Starting, stopping, and whom the explorer answers."""

import asyncio
import http.client
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pandas as pd
import pytest
from live.loans import ask, explainer, loans

import paribus

PATHS = ["/", "/explorer.js", "/vega.js", "/api/rows", "/api/prediction", "/api/report", "/other"]


@pytest.fixture(scope="module")
def scorecard():
    return explainer(loans(300))


@pytest.fixture(scope="module")
def explorer(scorecard):
    with scorecard.explore(open_browser=False) as running:
        yield running


def request(explorer, path, query=None, method="GET", **headers):
    address = urlsplit(explorer.url)
    connection = http.client.HTTPConnection(address.netloc, timeout=20)
    connection.request(method, f"{path}?{address.query if query is None else query}", None, headers)
    response = connection.getresponse()
    body = response.read().decode()
    connection.close()
    return response.status, body, response.headers


@pytest.mark.parametrize("query", ["", "token=", "token=wrong", "token=%C3%A9"])
def test_nothing_is_answered_without_the_token(explorer, query):
    answers = {request(explorer, path, query)[:2] for path in PATHS}
    assert answers == {(403, "Open the whole address that was given, token and all.")}


def test_host_and_origin_must_be_its_own(explorer):
    port = urlsplit(explorer.url).port
    for headers in (
        {"Host": f"elsewhere.invalid:{port}"},
        {"Host": "127.0.0.1"},
        {"Origin": "http://elsewhere.invalid"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
    ):
        assert {request(explorer, path, **headers)[0] for path in PATHS} == {403}, headers
    own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
    assert request(explorer, "/api/rows", **own)[0] == 200


def test_it_serves_its_own_page_and_nothing_else(explorer):
    status, _, headers = request(explorer, "/")
    assert status == 200
    assert "default-src 'none'" in headers["Content-Security-Policy"]
    assert (headers["Referrer-Policy"], headers["Cache-Control"]) == ("no-referrer", "no-store")
    assert request(explorer, "/../app.py")[0] == 404
    assert request(explorer, "/api/report", method="POST")[0] == 405


def test_it_listens_on_loopback_only(explorer):
    request(explorer, "/")
    [listener] = [each for server in explorer._server.servers for each in server.sockets]
    assert listener.getsockname() == ("127.0.0.1", urlsplit(explorer.url).port)


def test_closing_frees_the_port_and_a_new_explorer_has_a_new_token(scorecard):
    first = scorecard.explore(open_browser=False)
    port = urlsplit(first.url).port
    with pytest.raises(paribus.InputError, match=f"port={port} cannot be used"):
        scorecard.explore(port=port, open_browser=False)
    assert request(first, "/")[0] == 200
    first.close()
    first.close()
    assert "closed" in repr(first)
    with scorecard.explore(port=port, open_browser=False) as second:
        assert (request(first, "/")[0], request(second, "/")[0]) == (403, 200)


def test_closing_at_once_frees_the_port_too(scorecard):
    explorer = scorecard.explore(open_browser=False)
    explorer.close()
    socket.create_server(("127.0.0.1", urlsplit(explorer.url).port)).close()


def test_it_runs_beside_a_notebooks_event_loop_and_opens_the_browser(scorecard, monkeypatch):
    opened, is_open = [], threading.Event()
    monkeypatch.setattr("webbrowser.open", lambda url: (opened.append(url), is_open.set()))

    async def cell():
        with scorecard.explore() as explorer:
            assert is_open.wait(5) and opened == [explorer.url]
            assert explorer.url in explorer._repr_html_()
            return ask(explorer, "rows")["count"]

    assert asyncio.run(cell()) == "300 rows"


@pytest.mark.parametrize(
    "options", [{"port": -1}, {"port": 70_000}, {"port": "80"}, {"compare_with": [len]}]
)
def test_a_bad_argument_is_named(scorecard, options):
    with pytest.raises(paribus.InputError, match=next(iter(options))):
        scorecard.explore(open_browser=False, **options)


def test_a_report_is_not_written_to_disk(explorer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "C-7" in ask(explorer, "report", row=7)["html"]
    assert not list(tmp_path.iterdir())


def test_the_model_is_never_called_twice_at_once():
    inside, most = [], [0]

    def model(rows):
        inside.append(1)
        time.sleep(0.01)
        most[0] = max(most[0], len(inside))
        inside.pop()
        return rows["a"] * 2.0

    table = pd.DataFrame({"a": range(30)})
    kinds = ["form", "prediction", "reasons", "rows"] * 2
    with (
        paribus.Explainer(model, table).explore(open_browser=False) as explorer,
        ThreadPoolExecutor(4) as pool,
    ):
        answers = list(pool.map(lambda kind: ask(explorer, kind, row=3), kinds))
    assert most == [1] and not any("error" in answer for answer in answers)


def test_closing_does_not_wait_for_a_slow_model(caplog):
    is_asked, may_answer = threading.Event(), threading.Event()

    def model(rows):
        if (rows["a"] == 99).any():
            is_asked.set()
            may_answer.wait(30)
        return rows["a"] * 2.0

    explorer = paribus.Explainer(model, pd.DataFrame({"a": range(30)})).explore(open_browser=False)
    query = f"{urlsplit(explorer.url).query}&row=1&set:a=99"
    with ThreadPoolExecutor(1) as pool:
        answer = pool.submit(request, explorer, "/api/prediction", query)
        assert is_asked.wait(20)
        explorer.close()
        may_answer.set()
        assert answer.result()[0] == 503
    assert not caplog.records


def test_only_explore_loads_the_server_and_python_can_end_while_it_runs():
    code = (
        "import sys, numpy, paribus\n"
        "explainer = paribus.Explainer(lambda x: x[:, 0], numpy.eye(3) * 1.5)\n"
        "assert not {'starlette', 'uvicorn'} & sys.modules.keys()\n"
        "explainer.explore(open_browser=False)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
