"""Using a device does not change what signals do to the program."""

import pytest
from api_support import TEST_FOLDER_ON_PATH, python

PRELUDE = f"""
{TEST_FOLDER_ON_PATH}
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
from hand_written_program import *
from miopen_ir.runtime import open_device

def build_and_run(number):
    given = arrays(1, 2)
    open_device(prove=False).load(program(source=SOURCE + "//" + str(number))).run(given, ONE)
    assert given["y"][0] == 6
"""

CHECK_HANDLERS = """
numbers = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
late, heard = {signal.SIGUSR2, signal.SIGHUP, signal.SIGXCPU}, []

def install(chosen):
    for number in chosen:
        signal.signal(number, lambda number, _: heard.append(number))

install(numbers - late)
for attempt in range(2):
    %s
    install(late)
    for number in numbers:
        heard.clear()
        signal.raise_signal(number)
        assert heard == [number], signal.strsignal(number)
assert not signal.pthread_sigmask(signal.SIG_BLOCK, ())
"""


@pytest.mark.parametrize(
    "call", ["build_and_run(attempt)", "ThreadPoolExecutor().submit(build_and_run, attempt).result()"]
)
def test_handlers_from_before_and_after_the_first_call_all_run(call):
    python(PRELUDE + CHECK_HANDLERS % call)


def test_signals_to_the_whole_job_do_not_kill_the_drivers_linker(tmp_path):
    code = """
os.setsid()
numbers, heard, done = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1), set(), threading.Event()
for number in numbers:
    signal.signal(number, lambda number, _: heard.add(number))

def signal_own_group():
    while not done.wait(0.002):
        for number in numbers:
            os.killpg(os.getpid(), number)

open_device(prove=False)
sender = threading.Thread(target=signal_own_group)
sender.start()
try:
    build_and_run(0)
finally:
    done.set()
    sender.join()
print(heard == set(numbers))
"""
    assert python(PRELUDE + code, POCL_CACHE_DIR=tmp_path).stdout == "True\n"


def test_a_handler_that_another_thread_installs_during_a_build_stays():
    done = python("""
        import faulthandler, signal
        from miopen_ir.runtime.signals import keeping_signal_handlers
        with keeping_signal_handlers():
            signal.signal(signal.SIGTERM, lambda *_: print("handled"))
            faulthandler.register(signal.SIGUSR1)
        signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGUSR1)
    """)
    assert done.stdout == "handled\n" and "most recent call first" in done.stderr
