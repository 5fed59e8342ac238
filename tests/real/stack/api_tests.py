"""The project's own tests, which need its database."""

import unittest

from api import app


class Api(unittest.TestCase):
    def test_health(self):
        assert app.test_client().get("/health").text == "ok"

    def test_migrations(self):
        assert app.test_client().get("/api/migrations").json
