"""Python programs, with no configuration."""


def test_unflushed_output_is_visible(world, agent):
    world.write("worker.py", "import signal\nprint('waiting for work')\nsignal.pause()\n")

    ensured = agent.ensure("worker", "python worker.py")

    assert ensured["task"]["state"] == "running"
    assert ensured["output"] == "waiting for work"
