"""Makes one server behave like another: `python stand_in.py KIND PORT SERVER_PORT`. Standard library only.

gcs      MinIO with a public bucket, as Google Cloud Storage
onelake  Azurite, refusing batches as OneLake has
scopes   Azurite, remembering each blob's encryption scope

It is a process of its own, because delta-rs keeps the GIL while it waits for an answer.
"""

import http.client
import sys
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

GENERATION_MATCH = "x-goog-if-generation-match"
ENCRYPTION_SCOPE = "x-ms-encryption-scope"
NOT_PASSED_ON = {"connection", "content-length", "keep-alive", "transfer-encoding"}

Headers = dict[str, str]


class Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server_port = 0

    def adapt_request(self, headers: Headers) -> bool:
        """Returns whether to pass it on."""
        return True

    def adapt_reply(self, headers: Headers) -> None:
        pass

    def forward(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        if not self.adapt_request(headers):
            self.reply(400, {"content-length": "0"}, b"")
            return
        connection = http.client.HTTPConnection("127.0.0.1", self.server_port)
        connection.request(self.command, self.path, body or None, headers)
        answer = connection.getresponse()
        contents = answer.read()
        connection.close()
        kept = {name.lower(): value for name, value in answer.getheaders() if name.lower() not in NOT_PASSED_ON}
        length = answer.getheader("content-length", "0") if self.command == "HEAD" else str(len(contents))
        self.adapt_reply(kept)
        self.reply(answer.status, {**kept, "content-length": length}, contents)

    def reply(self, status: int, headers: Headers, body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward


ETAG_OF_GENERATION: dict[str, str] = {}


class Gcs(Forwarder):
    """GCS puts conditions on an object's generation, and ignores those on its ETag when it writes."""

    def adapt_request(self, headers: Headers) -> bool:
        headers.pop("authorization", None)
        # The client encodes the hyphens of a bucket's name, and MinIO does not decode them.
        self.path = self.path.replace("%2D", "-")
        if self.command == "PUT":
            headers.pop("if-match", None)
            headers.pop("if-none-match", None)
        generation = headers.pop(GENERATION_MATCH, None)
        if generation == "0":
            headers["if-none-match"] = "*"
        elif generation:
            headers["if-match"] = ETAG_OF_GENERATION.get(generation, '"unknown"')
        return True

    def adapt_reply(self, headers: Headers) -> None:
        if etag := headers.get("etag"):
            headers["x-goog-generation"] = str(1 + zlib.crc32(etag.encode()))
            ETAG_OF_GENERATION[headers["x-goog-generation"]] = etag


class OneLake(Forwarder):
    def adapt_request(self, headers: Headers) -> bool:
        return "comp=batch" not in self.path


SCOPE_OF_BLOB: dict[str, str | None] = {}


class Scopes(Forwarder):
    """A blob's blocks and the list that joins them must all name one scope."""

    @property
    def blob(self) -> str:
        return unquote(urlsplit(self.path).path)

    def adapt_request(self, headers: Headers) -> bool:
        if self.command != "PUT":
            return True
        scope = headers.get(ENCRYPTION_SCOPE)
        if parse_qs(urlsplit(self.path).query).get("comp") in (["block"], ["blocklist"]):
            return SCOPE_OF_BLOB.setdefault(self.blob, scope) == scope
        SCOPE_OF_BLOB[self.blob] = scope
        return True

    def adapt_reply(self, headers: Headers) -> None:
        if scope := SCOPE_OF_BLOB.get(self.blob):
            headers[ENCRYPTION_SCOPE] = scope


class Server(ThreadingHTTPServer):
    request_queue_size = 256


if __name__ == "__main__":
    kind, port, server_port = sys.argv[1:]
    Forwarder.server_port = int(server_port)
    Server(("127.0.0.1", int(port)), {"gcs": Gcs, "onelake": OneLake, "scopes": Scopes}[kind]).serve_forever()
