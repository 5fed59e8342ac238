"""A whole project from one task file: PostgreSQL, a migration, an API and Vite."""

import json
import shutil

import pytest

from support import HERE, PATIENCE, fetch, processes_in
from support.postgres import UNPRIVILEGED, create_cluster

SERVICES = ["db", "api", "web"]


@pytest.fixture
def worktrees(world):
    """The project in `stack`, checked out twice, by branch."""

    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        world.run("git", *identity, *arguments, check=True)

    checkouts = {"main": world.project, "feature": world.root / "feature"}
    shutil.copytree(HERE / "stack", world.project, dirs_exist_ok=True)
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "--message=Add the stack")
    git("worktree", "add", "-b", "feature", checkouts["feature"])
    world.env["UNPRIVILEGED"] = UNPRIVILEGED
    for checkout in checkouts.values():
        world.link_packages(checkout)
        create_cluster(world, checkout / "data")
    return checkouts


def tasks_of(agent):
    return {task["name"]: task for task in agent.call("task_list")["tasks"]}


def migrations_behind(web):
    page = fetch(f"{web['url']}/api/migrations")
    assert page.status == 200, page.text
    return json.loads(page.text)


def test_one_ensure_brings_up_each_of_two_worktrees_at_once(world, worktrees):
    agents = {branch: world.mcp(cwd=checkout) for branch, checkout in worktrees.items()}

    calls = [it.begin("task_ensure", name="web", wait_secs=PATIENCE) for it in agents.values()]
    answers = [agent.finish(call) for agent, call in zip(agents.values(), calls, strict=True)]

    webs = {branch: answer["task"] for branch, answer in zip(agents, answers, strict=True)}
    ports = set()
    for branch, agent in agents.items():
        assert webs[branch]["state"] == "ready"
        assert "the front end" in fetch(webs[branch]["url"]).text
        assert migrations_behind(webs[branch]) == [branch]
        tasks = tasks_of(agent)
        assert tasks["migrate"]["state"] == "completed"
        assert [tasks[name]["state"] for name in SERVICES] == ["ready"] * 3
        ports.update(port for name in SERVICES for port in tasks[name]["ports"])
    assert len(ports) == 6

    assert agents["main"].ensure("web")["status"] == "already_running"
    assert agents["feature"].call("task_stop", all=True)["names"] == SERVICES[::-1]
    assert processes_in(worktrees["feature"]) == []
    assert migrations_behind(webs["main"]) == ["main"]

    revived = agents["feature"].ensure("web")["task"]
    assert revived["url"] == webs["feature"]["url"]
    assert migrations_behind(revived) == ["feature", "feature"]


@pytest.mark.usefixtures("worktrees")
def test_a_failed_migration_answers_with_the_databases_words(world, agent):
    world.write("migration.sql", "alter table missing add column branch text;")

    message = agent.refusal("task_ensure", "dependency_failed", name="web", wait_secs=PATIENCE)

    assert "migrate" in message
    assert 'relation "missing" does not exist' in message
    assert [name for name, task in tasks_of(agent).items() if task["alive"]] == ["db"]
