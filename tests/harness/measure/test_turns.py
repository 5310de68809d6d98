"""The timer of shuffled turns, and the retry."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.measure.retry import retry
from harness.measure.turns import as_turns, take_turns, timings_of


@given(st.integers(0, 60), st.integers(1, 4), st.none() | st.integers(1, 24))
def test_every_name_gets_its_turns_in_even_rounds(size, count, most):
    rounds = take_turns(range(size), float, count, most)
    assert Counter(name for timed in rounds for name in timed) == dict.fromkeys(range(size), count)
    sizes = [len(timed) for timed in rounds] or [0]
    assert max(sizes) <= (most or size) and max(sizes) - min(sizes) <= 1


def test_a_name_that_fails_or_sits_out_has_no_timing():
    rounds = [{"b": None, "a": 1.0}, {"b": 2.0}]
    assert as_turns(["a", "b"], rounds).seconds == [[1, None], [None, 2]]
    assert timings_of("b", rounds) == [2]


def test_only_the_named_failure_is_retried_and_only_so_often():
    def work_that_raises(*failures):
        waiting = list(failures)

        def work():
            if waiting:
                raise waiting.pop(0)
            return "done"

        return work

    assert retry(work_that_raises(KeyError, KeyError), KeyError, attempts=3) == "done"
    with pytest.raises(KeyError):
        retry(work_that_raises(KeyError, KeyError), KeyError)
    with pytest.raises(ValueError):
        retry(work_that_raises(ValueError), KeyError)
