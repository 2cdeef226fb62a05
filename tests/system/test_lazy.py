import time
import weakref

from folioscope.system.lazy import ExpiringLazy
from tests.service import wait_until


class Resource:
    pass


def test_idle_value_is_released_and_built_again():
    lazy = ExpiringLazy(Resource, idle_timeout_s=0.01)
    reference = lazy.apply(weakref.ref)
    wait_until(lambda: reference() is None)
    assert lazy.apply(type) is Resource


def test_value_in_use_outlasts_the_timeout():
    lazy = ExpiringLazy(Resource, idle_timeout_s=0.01)

    def is_kept(value):
        lazy.apply(id)  # starts the timer
        time.sleep(0.05)
        return lazy.apply(lambda current: current is value)

    assert lazy.apply(is_kept)
