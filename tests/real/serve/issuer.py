"""A real OpenID provider on the loopback, and the keys that it signs with."""

import base64
import json
import ssl
import threading
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support import PATIENCE, free_port

from . import start_script

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def new_key(name, algorithm="RS256"):
    """A private key, as a JWK."""
    if algorithm == "EdDSA":
        key = ed25519.Ed25519PrivateKey.generate()
    elif algorithm.startswith("ES"):
        key = ec.generate_private_key(ec.SECP256R1() if algorithm == "ES256" else ec.SECP384R1())
    else:
        key = rsa.generate_private_key(65537, 2048)
    fields = jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True)
    fields.pop("key_ops", None)
    return fields | {"kid": name, "alg": algorithm}


class Issuer:
    def __init__(self, world, *keys):
        self.world = world
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.start(*keys)

    def start(self, *keys):
        self.keys = keys
        self.process = start_script(self.world, "provider.js", self.port, json.dumps(keys))

    def stop(self):
        self.process.kill()
        self.process.wait()

    def token(self, resource, client="agent", scope="tasks:read tasks:write", **wishes):
        """An access token whose subject is `client`. Wishes are `algorithm` and `seconds`."""
        form = {"grant_type": "client_credentials", "resource": resource, "scope": scope}
        login = base64.b64encode(f"{client}:secret".encode()).decode()
        url = f"{self.url}/token?{urlencode(wishes)}"
        headers = {"Authorization": f"Basic {login}"}
        request = urllib.request.Request(url, urlencode(form).encode(), headers)
        with DIRECT.open(request, timeout=PATIENCE) as answer:
            return json.load(answer)["access_token"]


@contextmanager
def publish(documents, port, certificate, key):
    """Serves JSON documents by path, over TLS."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path in documents else 404)
            self.end_headers()
            self.wfile.write(json.dumps(documents.get(self.path)).encode())

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with HTTPServer(("127.0.0.1", port), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever).start()
        try:
            yield
        finally:
            server.shutdown()
