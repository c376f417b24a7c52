"""Makes one step of the simulated driver fail or stall: struct control in sim/machine.c."""

import ctypes

from .board import wait_for

Name = ctypes.c_char * 48
# A stall in which a thread is blocked as on a lock of the kernel driver.
IN_KERNEL = 2


class Faults(ctypes.Structure):
    _fields_ = [
        ("step", Name),
        *((name, ctypes.c_int) for name in ("skip", "times", "stall", "reached", "logged")),
        ("used_mib", ctypes.c_int),
        ("log", Name * 1024),
    ]

    def arm(self, step, skip=0, times=1, stall=False):
        self.step = b""
        self.skip, self.times, self.stall, self.reached = skip, times, stall, 0
        self.step = step.encode()

    def await_stall(self):
        wait_for(lambda: self.reached, f"step {self.step} was not reached")

    def release(self):
        self.step = b""
        self.stall = 0

    def take_log(self):
        steps = [self.log[i].value.decode() for i in range(self.logged)]
        self.logged = 0
        return steps
