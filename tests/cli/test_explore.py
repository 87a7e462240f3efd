import signal
import subprocess
import sys
import threading
from pathlib import Path
from urllib.request import ProxyHandler, build_opener


def test_explore_serves_its_page_until_ctrl_c(flats, linear_file):
    flats.to_csv("flats.csv", index=False)
    arguments = "explore", linear_file, "flats.csv", "--target", "price", "--no-browser"
    command = [sys.executable, "-m", "paribus", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            assert url.startswith("http://127.0.0.1:")
            with build_opener(ProxyHandler({})).open(url, timeout=30) as answer:
                assert b"<html" in answer.read()
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 0
        finally:
            process.kill()


def test_the_demo_opens_the_explorer_and_writes_nothing(run, monkeypatch):
    opened, is_open, pages = [], threading.Event(), []

    def look(explorer):
        assert is_open.wait(10) and opened == [explorer.url]
        with build_opener(ProxyHandler({})).open(explorer.url, timeout=30) as answer:
            pages.append(answer.read())

    monkeypatch.setattr("webbrowser.open", lambda url: (opened.append(url), is_open.set()))
    monkeypatch.setattr("paribus.Explorer.wait", look)
    run("demo", "--explore")
    assert b"Gradient boosting" in pages[0] and not Path("paribus-demo").exists()
