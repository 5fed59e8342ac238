"""Starts to serve HTTP at an unforeseeable moment, and writes that moment to the file `bound`."""

import random
import socket
import sys
import time
from pathlib import Path

time.sleep(random.uniform(0.2, 0.7))
bound = time.monotonic()
with socket.create_server(("127.0.0.1", int(sys.argv[1]))) as server:
    Path("bound").write_text(f"{bound}\n")
    while True:
        connection, _ = server.accept()
        with connection:
            if connection.recv(4096):
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
