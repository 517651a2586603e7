from demaq.tools.children import Child
from tests.support.waiting import eventually


def test_pausing_a_child_that_has_ended_leaves_its_exit_code():
    child = Child(["/bin/sh", "-c", "exit 3"])
    eventually(lambda: not child.is_running)
    child.pause()
    child.resume()
    child.kill()
    assert child.process.returncode == 3
