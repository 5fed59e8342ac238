"""A whole project from one task file: PostgreSQL, a migration, an API, a worker and Vite."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import HERE, PATIENCE, eventually, fetch, processes_in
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


class Developer:
    """A person at a shell in one checkout."""

    def __init__(self, world, branch, checkout):
        self.world, self.branch, self.checkout = world, branch, checkout

    def type(self, *arguments, status=0, **options):
        ran = self.world.cli(*arguments, cwd=self.checkout, **options)
        assert ran.returncode == status, (self.branch, arguments, ran.stdout, ran.stderr)
        return ran.stdout + ran.stderr

    def tasks(self):
        return {it["name"]: it for it in self.world.json("ps", cwd=self.checkout)["tasks"]}

    def runs(self):
        return {name: it["run"] for name, it in self.tasks().items() if it["alive"]}

    def brings_it_up_and_migrates(self):
        self.type("up", "-d")
        assert self.runs() == {"db": 1, "api": 1, "worker": 1, "web": 1}
        self.type("ensure", "migrate", "--wait-secs", str(PATIENCE))
        assert migrations_behind(self.tasks()["web"]) == [self.branch] * 2

    def uses_a_database_shell(self):
        order = f"insert into orders values ('hat of {self.branch}');"
        assert "INSERT 0 1" in self.type("exec", "api", "--", "psql $DATABASE_URL", input=order)
        self.type("wait", "worker", "--pattern", f"sent hat of {self.branch}")
        log = self.type("logs", "worker", "--since", "10m")
        assert "working on postgres://app:[DATABASE_URL]@127.0.0.1" in log
        assert log.count("sent hat") == 1
        assert "made-up-password" in self.type("env", "worker")

    def runs_one_test_and_then_all(self):
        self.type("run", "test", "--", "-k", "migrations")
        assert "Ran 1 test in" in self.type("wait", "test") + self.type("logs", "test")
        assert "Ran 2 tests in" in self.type("ensure", "test", "--wait-secs", str(PATIENCE))

    def stops_at_a_breakpoint(self):
        url = self.tasks()["web"]["url"]
        request = ThreadPoolExecutor().submit(fetch, f"{url}/api/debug")
        eventually("the checks have failed", lambda: self.tasks()["api"]["state"] != "ready")
        assert self.tasks()["api"]["reason"].endswith("not restarted while it waits at a prompt")
        self.type("input", "api", "p branch.upper()")
        self.type("wait", "api", "--pattern", self.branch.upper())
        self.type("input", "api", "continue")
        assert request.result() == (200, self.branch)
        self.type("wait", "api", "--until", "ready")
        assert self.runs()["api"] == 1

    def restarts_after_a_bad_migration_and_a_good_one(self):
        restart = ["restart", "worker", "api", "--wait-secs", str(PATIENCE)]
        self.world.write(self.checkout / "migration.sql", "alter table ordres add price int;")
        said = self.type(*restart, status=1)
        assert 'relation "ordres" does not exist' in said
        assert said.count("not restarted") == 2
        assert self.runs() == {"db": 1, "api": 1, "worker": 1, "web": 1}
        assert set(migrations_behind(self.tasks()["web"])) == {self.branch}

        # A second run of this would fail, so the two services must share one.
        self.world.write(self.checkout / "migration.sql", "alter table orders add price int;")
        self.type(*restart)
        assert self.runs() == {"db": 1, "api": 2, "worker": 2, "web": 1}
        assert set(migrations_behind(self.tasks()["web"])) == {self.branch}
        assert "(Pdb)" in self.type("logs", "api", "--run", "1", "--grep", "Pdb")

    def goes_home(self):
        assert self.type("down").splitlines()[0].endswith(", db")
        assert processes_in(self.checkout) == []

    def works_a_day(self):
        self.brings_it_up_and_migrates()
        self.uses_a_database_shell()
        self.runs_one_test_and_then_all()
        self.stops_at_a_breakpoint()
        self.restarts_after_a_bad_migration_and_a_good_one()
        self.goes_home()


def test_a_whole_day_in_two_worktrees_at_once(world, worktrees):
    developers = [Developer(world, *worktree) for worktree in worktrees.items()]
    with ThreadPoolExecutor() as pool:
        list(pool.map(Developer.works_a_day, developers))
