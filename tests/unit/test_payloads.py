import gc
import json

import pytest

from qdaemon.runtime import payloads

ARGUMENTS = [[[[1]] * 50_000], {}]


def test_the_collector_does_not_search_a_large_payload_again_and_again():
    payload, collections = json.dumps(ARGUMENTS), []
    gc.callbacks.append(lambda phase, _: phase == "start" and collections.append(phase))
    try:
        parsed = payloads.parse(payload)
    finally:
        gc.callbacks.pop()
    assert parsed == ARGUMENTS
    assert len(collections) <= 2


@pytest.mark.parametrize("is_on", [True, False])
def test_the_collector_is_left_as_the_application_set_it(is_on):
    (gc.enable if is_on else gc.disable)()
    try:
        with pytest.raises(ValueError):
            payloads.parse(json.dumps(ARGUMENTS)[:-1])
        assert gc.isenabled() == is_on
    finally:
        gc.enable()
