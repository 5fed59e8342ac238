"""Real interactive programs as jobs."""

import pytest

from support import PATIENCE


def start(agent, command, **mode):
    ran = agent.call("task_run", name="repl", command=command, wait_secs=PATIENCE, **mode)
    assert "waiting for input" in ran["hint"], ran
    return ran["output"]


def send(agent, **arguments):
    return agent.call("task_input", name="repl", wait_secs=PATIENCE, **arguments)["output"]


def end(agent):
    task = agent.call("task_wait", name="repl", wait_secs=PATIENCE)["task"]
    return task["state"], task.get("exit_code")


@pytest.mark.parametrize("ctrl_c", [{"signal": "INT"}, {"input": "\x03", "newline": False}])
def test_python_on_a_terminal_survives_ctrl_c_and_its_server(world, ctrl_c):
    first = world.mcp()
    assert start(first, "python3 -q", pty=True).rstrip().endswith(">>>")
    assert send(first, input="import time; x = 6 * 7").rstrip().endswith(">>>")
    assert "asleep" in send(first, input="print('as' + 'leep'); time.sleep(600)")
    first.server.kill()
    first.server.wait()

    agent = world.mcp()
    assert "KeyboardInterrupt" in send(agent, **ctrl_c)
    assert send(agent, input="x").split() == ["x", "42", ">>>"]
    send(agent, eof=True)
    assert end(agent) == ("completed", 0)


def test_several_lines_are_answered_when_the_last_has_been(agent):
    start(agent, "python3 -q", pty=True)
    lines = 'import time\nx = 1\ntime.sleep(0.6); print("la" + "te")'
    assert send(agent, input=lines).split()[-2:] == ["late", ">>>"]


def test_python_on_pipes_answers_when_it_has_computed(agent):
    start(agent, "python3 -q -i", interactive=True)
    busy = "print('begun'); print(sum(range(30_000_000)))"
    assert send(agent, input=busy).split() == ["begun", "449999985000000", ">>>"]
    send(agent, input="raise SystemExit(3)")
    assert end(agent) == ("failed", 3)


def test_node_on_a_terminal_gives_clean_answers(agent):
    assert start(agent, "node", pty=True).rstrip().endswith(">")
    answer = send(agent, input="[6 * 7]")
    assert "\x1b" not in answer
    assert [line.strip() for line in answer.splitlines()[-2:]] == ["[ 42 ]", ">"]
    send(agent, input=".exit")
    assert end(agent) == ("completed", 0)


def test_ctrl_c_in_a_shell_ends_only_its_foreground_command(agent):
    start(agent, "bash --norc", pty=True)
    send(agent, input="sh -c 'echo asleep; exec sleep 600'")
    send(agent, signal="INT")
    assert "status 130" in send(agent, input="echo status $?")
    send(agent, input="exit 4")
    assert end(agent) == ("failed", 4)


def test_a_password_is_asked_on_the_terminal_and_stays_out_of_the_log(agent):
    command = "python3 -c 'import getpass; print(len(getpass.getpass()), \"letters\")'"
    assert start(agent, command, pty=True).rstrip() == "Password:"
    assert "7 letters" in send(agent, input="hunter2")
    assert "hunter2" not in agent.output("repl")
