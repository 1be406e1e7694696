"""A registry in this process, for what the real one cannot be made to do."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class StubRegistry(ThreadingHTTPServer):
    """A schema's GUID is its id as a UUID. The next `lag` requests for a schema do not find it."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.schemas, self.lag = f"http://127.0.0.1:{self.server_address[1]}", [], 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path):
        found = re.match(r"/schemas/(ids|guids)/([\w-]+)(/versions)?", path)
        if not found:
            return (200, ["AVRO"]) if "/types" in path else (404, {"error_code": 40401})
        number = int(found[2]) if found[1] == "ids" else uuid.UUID(found[2]).int
        self.lag -= 1
        if self.lag >= 0 or not 0 < number <= len(self.schemas):
            return 404, {"error_code": 40403}
        schema = self.schemas[number - 1]
        return 200, [{"subject": schema["subject"], "version": 1}] if found[3] else schema


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(*self.server.answer(self.path))

    def do_POST(self):
        schema = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.schemas.append(schema | {"subject": self.path.split("/")[2]})
        self._send(200, {"id": len(self.server.schemas)})

    def _send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass
