from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from threadpoolctl import threadpool_info

from latent_bandits.base import threads


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_gets_its_threads_back_when_the_first_to_start_is_the_first_to_end():
    before = blas_threads()
    with ThreadPoolExecutor(1) as other, ExitStack() as second:
        with threads.single_threaded_blas():
            other.submit(second.enter_context, threads.single_threaded_blas()).result()
        assert other.submit(blas_threads).result() <= {1}
        other.submit(second.close).result()
        assert blas_threads() == before


def test_threads_keep_to_the_cores_that_loky_counts(monkeypatch):
    """It knows a container's quota, and this variable stands in for one."""
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_cores", threads._cores.__wrapped__)
    assert threads.thread_count() == 1
