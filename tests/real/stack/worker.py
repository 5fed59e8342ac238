"""A worker that sends each new order, and prints its configuration as it starts."""

import os
import subprocess
import time

URL = os.environ["DATABASE_URL"]
SEND = "update orders set is_sent = true where not is_sent returning 'sent ' || item"

print("working on", URL)
while True:
    subprocess.run(["psql", URL, "-qAtc", SEND], check=False)
    time.sleep(0.5)
