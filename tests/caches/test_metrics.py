import http.client
import pickle
import time

import pytest
from support import FIXTURES

import cachecore

prometheus = pytest.importorskip("prometheus_client")


@pytest.fixture
def scrape():
    from prometheus_client.parser import text_string_to_metric_families

    from cachecore import metrics

    registry = prometheus.CollectorRegistry()
    metrics.register(registry)
    server, thread = prometheus.start_http_server(0, addr="127.0.0.1", registry=registry)

    def scrape(name):
        connection = http.client.HTTPConnection("127.0.0.1", server.server_port, timeout=20)
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
        connection.close()
        samples = [sample for family in families for sample in family.samples]
        return {
            sample.name.removeprefix("cachecore_"): sample.value
            for sample in samples
            if sample.labels["cache"] == name
        }

    yield scrape
    server.shutdown()
    server.server_close()
    thread.join()


def test_a_scrape_has_the_counts_of_a_named_cache(scrape):
    pool = cachecore.KernelPool(str, max_idle=1, weigh=len, name="scraped")
    for key in "a", "a", "a", "four":
        pool.lease(key).release()
    counts = {"hits_total": 2, "misses_total": 2, "evictions_total": 1, "entries": 1, "bytes": 4}
    counts |= {"build_failures_total": 0, "expirations_total": 0, "waits_total": 0, "leases": 0}
    counts |= {"uncached_total": 0, "refreshes_total": 0, "stale_hits_total": 0}
    counts |= {"store_hits_total": 0, "store_failures_total": 0, "seconds_saved_total": 0}
    assert scrape("scraped") == counts | {"build_seconds_total": pool.stats().build_seconds}
    del pool
    assert scrape("scraped") == {}


def test_a_name_stays_text(scrape):
    name = 'a"} 1\nforged{x="\\é'
    caches = cachecore.SessionState(name=name), cachecore.SessionState(name="\udc80")
    caches[0].add_tensor("handle", 1)
    assert (scrape(name)["entries"], scrape("\\udc80")["entries"]) == (1, 0)


def test_caches_of_one_name_add_up_and_their_counters_never_go_down(scrape):
    first, second = (cachecore.memoize(name="shared")(abs) for _ in range(2))
    first(1), first(2), second(1), second(2)
    assert scrape("shared")["misses_total"] == 4
    del first
    second.cache_clear()
    second(1)
    assert (scrape("shared")["misses_total"], scrape("shared")["entries"]) == (5, 1)


def test_the_added_counts_are_summed_and_pickled_but_not_compared():
    total = cachecore.Stats(1, waits=2, build_seconds=0.5) + cachecore.Stats(1, waits=3, leases=1)
    again = pickle.loads(pickle.dumps(total))
    assert (again.waits, again.build_seconds, again.leases) == (5, 0.5, 1)
    assert again == cachecore.Stats(2) and hash(again) == hash(cachecore.Stats(2))
    old = pickle.loads((FIXTURES / "release-0.1" / "caches.pickle").read_bytes())
    old["pool"].close()
    assert (old["values"][0].bytes, old["values"][0].waits, old["values"][0].leases) == (5, 0, 0)


def test_a_slow_build_after_many_trivial_ones_is_timed():
    nap = cachecore.memoize(lambda key, seconds: seconds and time.sleep(seconds))
    for key in range(1000):
        nap(key, 0)
    before = nap.stats().build_seconds
    nap("slow", 0.05)
    assert nap.stats().build_seconds - before > 0.03
