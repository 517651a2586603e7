import time


def eventually(probe, seconds=90, pause=0.05):
    """The first true result of `probe`. The limit is generous, since it only ends a test that fails."""
    deadline = time.monotonic() + seconds
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still {result!r} after {seconds} s")
        time.sleep(pause)
    return result
