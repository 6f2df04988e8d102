// NativeCache and its peers behind one call, `read(key)`: find the key's plan or build it, read a
// word of it while it is kept alive, and let go. Each hashes the 16 bytes on every call.
#pragma once

#include <cachecore.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>

#ifdef WITH_PEERS
#include <oneapi/tbb/concurrent_hash_map.h>
#include <rocksdb/advanced_cache.h>
#endif

struct Key {
    uint64_t length, layout;
    bool operator==(const Key& other) const {
        return length == other.length && layout == other.layout;
    }
};

// As cheap as cachecore's own, for the peers that let us choose.
struct Hash {
    size_t operator()(const Key& key) const noexcept {
        uint64_t mixed = (key.length * 0x9E3779B97F4A7C15 + key.layout) * 0x9E3779B97F4A7C15;
        return mixed ^ mixed >> 32;
    }
    size_t hash(const Key& key) const { return (*this)(key); }
    bool equal(const Key& a, const Key& b) const { return a == b; }
};

inline thread_local uint64_t builds_on_this_thread __attribute__((tls_model("initial-exec")));
inline std::chrono::milliseconds build_time{0};

struct Plan {
    uint64_t length, table[7] = {};
    explicit Plan(const Key& key) : length(key.length) {
        builds_on_this_thread++;
        if (build_time.count() > 0) std::this_thread::sleep_for(build_time);
    }
};

struct Ours {
    cc_native* cache;

    static int build(const void* key, size_t, void*, cc_built* out) {
        out->pointer = new Plan(*static_cast<const Key*>(key));
        out->bytes = sizeof(Plan);
        out->destroy = [](void* plan) { delete static_cast<Plan*>(plan); };
        return 0;
    }

    uint64_t read(const Key& key) {
        cc_ref* ref;
        if (cc_get_or_build(cache, &key, sizeof key, build, nullptr, &ref) != 0) std::abort();
        uint64_t length = static_cast<Plan*>(cc_pointer(ref))->length;
        cc_unref(cache, ref);
        return length;
    }
};

struct MutexMap {
    std::mutex mutex;
    std::unordered_map<Key, std::shared_ptr<Plan>, Hash> plans;

    uint64_t read(const Key& key) {
        std::unique_lock lock(mutex);
        auto& stored = plans[key];
        if (!stored) stored = std::make_shared<Plan>(key);
        auto plan = stored;
        lock.unlock();
        return plan->length;
    }
};

struct MutexLru {
    using Order = std::list<std::pair<Key, std::shared_ptr<Plan>>>;
    size_t capacity;
    std::mutex mutex;
    Order order;
    std::unordered_map<Key, Order::iterator, Hash> places;

    explicit MutexLru(size_t capacity) : capacity(capacity) {}

    uint64_t read(const Key& key) {
        std::shared_ptr<Plan> plan;
        std::unique_lock lock(mutex);
        if (auto found = places.find(key); found != places.end()) {
            order.splice(order.end(), order, found->second);
            plan = found->second->second;
        } else {
            plan = std::make_shared<Plan>(key);
            places.emplace(key, order.emplace(order.end(), key, plan));
            if (order.size() > capacity) {
                places.erase(order.front().first);
                order.pop_front();
            }
        }
        lock.unlock();
        return plan->length;
    }
};

#ifdef WITH_PEERS

// An accessor keeps its entry alive, which is cheaper than copying a shared_ptr out.
struct Tbb {
    using Map = tbb::concurrent_hash_map<Key, Plan, Hash>;
    Map plans;

    uint64_t read(const Key& key) {
        Map::const_accessor found;
        if (!plans.find(found, key)) plans.emplace(found, key, Plan(key));
        return found->second.length;
    }
};

// Each plan is charged 1, so the capacity counts entries.
struct RocksDb {
    std::shared_ptr<rocksdb::Cache> cache;
    const rocksdb::Cache::CacheItemHelper helper{
        rocksdb::CacheEntryRole::kMisc,
        [](void* plan, rocksdb::MemoryAllocator*) { delete static_cast<Plan*>(plan); }};

    template <class Options>
    RocksDb(Options options, int shard_bits) {
        options.num_shard_bits = shard_bits;
        options.metadata_charge_policy = rocksdb::kDontChargeCacheMetadata;
        cache = options.MakeSharedCache();
    }
    ~RocksDb() { cache.reset(); }  // Before the helper.

    uint64_t read(const Key& key) {
        rocksdb::Slice bytes(reinterpret_cast<const char*>(&key), sizeof key);
        rocksdb::Cache::Handle* handle = cache->Lookup(bytes);
        if (!handle && !cache->Insert(bytes, new Plan(key), &helper, 1, &handle).ok()) std::abort();
        uint64_t length = static_cast<Plan*>(cache->Value(handle))->length;
        cache->Release(handle);
        return length;
    }
};

#endif
