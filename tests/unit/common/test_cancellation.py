from concurrent.futures import ThreadPoolExecutor

from ngramd.common.cancellation import (
    CancellationToken,
    OperationCancelledError,
    check_cancellation,
)


def loop_until_cancelled():
    while True:
        check_cancellation()


def test_run_returns_result_when_token_is_not_cancelled():
    assert CancellationToken().run(lambda value: check_cancellation() or value, 7) == 7


def test_cancel_stops_only_the_thread_that_runs_with_the_token():
    token = CancellationToken()
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(token.run, loop_until_cancelled)
        token.cancel()
        check_cancellation()
        assert isinstance(future.exception(), OperationCancelledError)
        assert executor.submit(check_cancellation).exception() is None
