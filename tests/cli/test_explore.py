import signal
import subprocess
import sys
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
