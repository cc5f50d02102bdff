"""Burns a second and a half."""

import time


def spin_in_python():
    return sum([step * step for step in range(20000)])


def work():
    while time.process_time() < 1.5:
        spin_in_python()


work()
