"""A real `budwood serve` process on loopback, for tests and benchmarks."""

import re
import subprocess
import sys
import threading

import httpx


class Server:
    def __init__(self, folder, *arguments):
        self._line = [sys.executable, "-m", "budwood", "serve", *map(str, (folder, *arguments))]
        self.port, self.messages = 0, []

    def start(self):
        """A restart uses the same port."""
        self.process = subprocess.Popen([*self._line, "--port", str(self.port)], stderr=subprocess.PIPE, text=True)
        first = self.process.stderr.readline()
        self.messages.append(first)
        found = re.search(r"http://\S+:(\d+)/(?:#token=(\S+))?", first)
        assert found, first + self.process.stderr.read()
        self.port, self.token = int(found[1]), found[2]
        self.url = f"http://127.0.0.1:{self.port}"
        self._reader = threading.Thread(target=self.messages.extend, args=[self.process.stderr], daemon=True)
        self._reader.start()
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.http.get("/health").raise_for_status()
        return self

    def stop(self, *, kill=False):
        self.http.close()
        self.process.kill() if kill else self.process.terminate()
        self.process.wait(30)
        self._reader.join()
        self.process.stderr.close()

    def call(self, method, path, status=200, **options):
        response = self.http.request(method, f"/api{path}", **options)
        assert response.status_code == status, response.text
        return response.json()

    def get(self, path, **parameters):
        return self.call("GET", path, params=parameters)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
        assert "Traceback" not in "".join(self.messages), "".join(self.messages)
