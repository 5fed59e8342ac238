"""Databases are found ready without one connection, since they would log or count it."""

from subprocess import PIPE

import pytest

from support import PATIENCE, free_port, is_listening, processes_in
from support.postgres import UNPRIVILEGED, create_cluster


def ensure_database(agent, command, port):
    task = agent.ensure("db", command)["task"]
    assert (task["state"], task["ports"], task.get("url")) == ("ready", [port], None)


def assert_stops_whole(world, agent, port):
    assert processes_in(world.project)
    assert agent.call("task_stop", name="db") == {"status": "stopped", "name": "db"}
    assert processes_in(world.project) == []
    assert not is_listening(port)


@pytest.mark.parametrize("daemonize", ["no", "yes"])
def test_redis(world, agent, daemonize):
    port = free_port()
    options = f"--bind 127.0.0.1 --port {port} --pidfile redis.pid --daemonize {daemonize}"

    ensure_database(agent, f"redis-server {options}", port)

    assert agent.ensure("db")["status"] == "already_running"
    statistics = world.run("redis-cli", "-p", str(port), "info", "stats").stdout
    assert "total_connections_received:1" in statistics.splitlines()
    assert_stops_whole(world, agent, port)


@pytest.mark.parametrize(
    "command",
    [
        pytest.param("postgres -D data -p {port}", id="postgres"),
        pytest.param("pg_ctl start -D data -o '-p {port}'", id="pg_ctl"),
        pytest.param("pg_ctl start -D data -o '-p {port}' --no-wait", id="pg_ctl-no-wait"),
    ],
)
def test_postgresql(world, agent, command):
    port = free_port()
    create_cluster(world, world.project / "data")

    ensure_database(agent, f"{UNPRIVILEGED} {command.format(port=port)}", port)

    answer = world.run("psql", "-p", str(port), "-Atc", "select 6 * 7")
    assert answer.stdout == "42\n", answer.stderr
    assert agent.ensure("db")["status"] == "already_running"
    assert_stops_whole(world, agent, port)
    log = agent.output("db")
    assert log.count("connection received") == 1, log
    assert "database system is shut down" in log


def test_postgresql_that_logs_to_a_file(world, agent):
    port = free_port()
    create_cluster(world, world.project / "data")

    ensure_database(agent, f"{UNPRIVILEGED} pg_ctl start -D data -l data/log -o '-p {port}'", port)

    assert world.run("pg_isready", "-p", str(port)).returncode == 0
    assert_stops_whole(world, agent, port)
    assert (world.project / "data/log").read_text().count("connection received") == 1


def test_postgresql_with_a_client_connected_stops_in_good_order(world, agent):
    port = free_port()
    create_cluster(world, world.project / "data")
    ensure_database(agent, f"{UNPRIVILEGED} postgres -D data -p {port}", port)
    client = world.spawn("psql", "-p", str(port), "-At", stdin=PIPE, stdout=PIPE, cwd=world.home)
    print("select 1;", file=client.stdin, flush=True)
    assert client.stdout.readline() == "1\n"

    assert_stops_whole(world, agent, port)

    ensure_database(agent, None, port)
    assert "database system was shut down at" in agent.output("db")


def test_a_daemon_that_is_shut_down_behind_our_back_is_seen_to_end(world, agent):
    port = free_port()
    create_cluster(world, world.project / "data")
    ensure_database(agent, f"{UNPRIVILEGED} pg_ctl start -D data -o '-p {port}'", port)

    world.run(*UNPRIVILEGED.split(), "pg_ctl", "stop", "-D", "data", check=True)

    assert agent.call("task_wait", name="db", wait_secs=PATIENCE)["outcome"] == "exited"
    assert agent.ensure("db")["status"] == "started"
