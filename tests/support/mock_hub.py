"""A Hugging Face hub on loopback, with a second server for its large files, and switches for what can go wrong."""

import hashlib
import socket
import threading
from collections import namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

Request = namedtuple("Request", "method path headers")


class Server(ThreadingHTTPServer):
    """Logs each request, and answers it with `answer(handler)`."""

    def __init__(self, answer, tls=None):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                self.server.requests.append(Request(self.command, self.path, dict(self.headers)))
                answer(self)

            do_HEAD = do_GET

            def reply(self, status, headers=None, length=0):
                self.send_response(status)
                for name, value in ({"Content-Length": length} | (headers or {})).items():
                    if value is not None:
                        self.send_header(name, value)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up and are killed on purpose."""

    def close(self):
        self.shutdown()
        self.server_close()


def is_large(name):
    return not name.endswith(".json")


def etag_of(name, data):
    if is_large(name):
        return hashlib.sha256(data).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class MockHub:
    """As huggingface.co, it redirects for every file. As a `mirror`, it serves them itself, and explains no error."""

    def __init__(self, tls=None):
        self.server, self.storage = Server(self._answer, tls), Server(self._answer_for_storage)
        self.url = self.server.url
        self._refusing = socket.socket()  # Bound and not listening: a server that is down.
        self._refusing.bind(("127.0.0.1", 0))
        self.dead_url = f"http://127.0.0.1:{self._refusing.getsockname()[1]}"
        self.revisions, self.commits, self.blobs = {}, {}, {}
        self.mirror = False
        self.ranges = True
        self.token = None  # If set, every model is gated.
        self.errors = []  # (status, headers) for the next requests.
        self.headers = {}  # In place of those that describe a file.
        self.send = lambda handler, data: handler.wfile.write(data)  # For large files.
        self.held, self.released = threading.Event(), threading.Event()

    def close(self):
        self.released.set()
        for part in (self.server, self.storage, self._refusing):
            part.close()

    def publish(self, repository, files, revision="main"):
        commit = hashlib.sha1(repr((repository, files)).encode()).hexdigest()
        self.commits[commit] = files
        self.revisions.setdefault(repository, {}).update({revision: commit, commit: commit})
        self.blobs |= {etag_of(name, data): data for name, data in files.items()}
        return commit

    def requests(self):
        return self.server.requests + self.storage.requests

    def downloads(self):
        """The requests for a large file's bytes."""
        direct = [each for each in self.server.requests if self.mirror and is_large(each.path)]
        return [each for each in direct + self.storage.requests if each.method == "GET"]

    def hold(self, handler, data):
        """For `send`: stops half way until `released` is set."""
        handler.wfile.write(data[: len(data) // 2])
        self.held.set()
        self.released.wait(120)
        handler.wfile.write(data[len(data) // 2 :])

    def _serve(self, handler, data, headers, large):
        start = int(handler.headers.get("Range", "bytes=0-")[6:-1]) if self.ranges else 0
        part = {"Content-Range": f"bytes {start}-{len(data) - 1}/{len(data)}"} if start else {}
        handler.reply(206 if start else 200, headers | part, len(data) - start)
        if handler.command == "GET":
            self.send(handler, data[start:]) if large else handler.wfile.write(data)

    def _answer_for_storage(self, handler):
        data = self.blobs[urlsplit(handler.path).path[1:]]
        self._serve(handler, data, {"ETag": f'"{"5" * 64}"'}, True)  # Its own, and not the file's SHA-256.

    def _answer(self, handler):
        def refuse(status, code, headers=None):
            handler.reply(*(404,) if self.mirror else (status, {"X-Error-Code": code} | (headers or {})))

        if self.errors:
            return handler.reply(*self.errors.pop(0))
        path = urlsplit(handler.path).path
        owner, model, _, revision, name = path.removeprefix("/cached").split("/")[1:]
        if f"{owner}/{model}" not in self.revisions:
            return refuse(401, "RepoNotFound")
        if self.token and handler.headers.get("Authorization") != f"Bearer {self.token}":
            return refuse(403 if "Authorization" in handler.headers else 401, "GatedRepo")
        if not (commit := self.revisions[f"{owner}/{model}"].get(unquote(revision))):
            return refuse(404, "RevisionNotFound")
        if (data := self.commits[commit].get(name)) is None:
            return refuse(404, "EntryNotFound", {"X-Repo-Commit": commit})

        etag, headers = etag_of(name, data), {"X-Repo-Commit": commit}
        if self.mirror or path.startswith("/cached"):
            return self._serve(handler, data, headers | {"ETag": f'"{etag}"'} | self.headers, is_large(name))
        headers |= {"X-Linked-ETag": f'"{etag}"', "ETag": 'W/"of-the-redirect"'}
        if is_large(name):
            headers |= {"X-Linked-Size": len(data), "Location": f"{self.storage.url}/{etag}?signature=secret"}
        else:
            headers["Location"] = f"/cached/{owner}/{model}/resolve/{commit}/{name}"
        handler.reply(302 if is_large(name) else 307, headers | self.headers)
