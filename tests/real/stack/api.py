"""An API that tells which branches have migrated its database."""

import subprocess

import flask

app = flask.Flask(__name__)


@app.get("/api/migrations")
def migrations():
    query = ["psql", "-Atc", "select branch from migrations"]
    return subprocess.check_output(query, text=True).split()


@app.get("/api/debug")
def debug():
    branch = migrations()[0]
    breakpoint()
    return branch


@app.get("/health")
def health():
    return "ok"
