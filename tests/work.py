"""Work for other processes, which must be able to import it."""

import os

from alveus.runtime.errors import ScanError


def process_id(_):
    return os.getpid()


def refuse_three(number):
    if number == 3:
        raise ScanError("not three")
    return number**2


def die_at_three(number):
    if number == 3:
        os._exit(1)
    return number**2


def die_once_at_three(record, number):
    if number == 3 and not record.exists():
        record.write_text(str(os.getpid()))
        os._exit(1)
    return number**2
