// The timed loops of native.py, which builds this as a library and calls it through ctypes.

#include "native_contenders.h"

#include <sched.h>

#include <algorithm>
#include <functional>
#include <string>
#include <vector>

using Clock = std::chrono::steady_clock;

// One thread's work: it goes round `keys` from `position` on. The rest is filled in.
struct Share {
    int cpu;
    const uint32_t* keys;
    size_t count, position, builds, wrong;
    double start, end;
};

using Contender = std::function<void(Share&, size_t calls)>;

template <class Cache>
static Contender* contender_of(Cache* owned) {
    return new Contender([owner = std::shared_ptr<Cache>(owned)](Share& share, size_t calls) {
        Cache& cache = *owner;
        size_t at = share.position, wrong = 0;
        while (calls--) {
            Key key{share.keys[at], 0x0001000800000002};
            wrong += cache.read(key) != key.length;
            if (++at == share.count) at = 0;
        }
        share.position = at;
        share.wrong = wrong;
    });
}

static double now() { return std::chrono::duration<double>(Clock::now().time_since_epoch()).count(); }

extern "C" Contender* open_ours(PyObject* object) {
    cc_native* cache = cachecore_import() == 0 ? cc_native_of(object) : nullptr;
    return cache ? contender_of(new Ours{cache}) : nullptr;
}

extern "C" Contender* open_peer(const char* kind, size_t capacity, [[maybe_unused]] int shard_bits) {
    std::string name = kind;
    if (name == "mutex") return contender_of(new MutexMap);
    if (name == "mutex_lru") return contender_of(new MutexLru(capacity));
#ifdef WITH_PEERS
    if (name == "tbb") return contender_of(new Tbb);
    if (name == "hyper_clock") {
        return contender_of(new RocksDb(rocksdb::HyperClockCacheOptions(capacity, 1), shard_bits));
    }
    if (name == "rocksdb_lru") {
        rocksdb::LRUCacheOptions options;
        options.capacity = capacity;
        return contender_of(new RocksDb(options, shard_bits));
    }
#endif
    return nullptr;
}

extern "C" void close_contender(Contender* contender) { delete contender; }

// Starts a thread for each share, and lets them go together.
extern "C" void race(Contender* contender, Share* shares, int count, size_t calls, int build_ms) {
    build_time = std::chrono::milliseconds(build_ms);
    std::atomic<int> absent = count;
    std::vector<std::thread> threads;
    for (int i = 0; i < count; i++) {
        threads.emplace_back([&, &share = shares[i]] {
            cpu_set_t cpus;
            CPU_ZERO(&cpus);
            CPU_SET(share.cpu, &cpus);
            sched_setaffinity(0, sizeof cpus, &cpus);
            for (absent--; absent > 0;) std::this_thread::yield();
            Share own = share;  // Its neighbour may be on the same cache line.
            own.start = now();
            (*contender)(own, calls);
            own.end = now();
            own.builds = builds_on_this_thread;
            share = own;
        });
    }
    for (auto& thread : threads) thread.join();
}
