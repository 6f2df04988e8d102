// Times hits of the real tensorflow::OpSegment::FindOrCreate. run.py builds it and talks to it.
//
// Standard input: the number of keys; "SESSION NODE" for each key; then one request after another,
// "CALLS THREADS" and "CPU FIRST COUNT" for each thread, which cycles through that range of keys.
// Standard output: for each request, the seconds from the first start to the last end.

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "tensorflow/core/framework/device_base.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/op_segment.h"
#include "tensorflow/core/public/version.h"

namespace tf = tensorflow;
using Clock = std::chrono::steady_clock;

namespace {

class IdleKernel : public tf::OpKernel {
 public:
  using tf::OpKernel::OpKernel;
  void Compute(tf::OpKernelContext*) override {}
};

REGISTER_OP("CachecoreIdle");
REGISTER_KERNEL_BUILDER(Name("CachecoreIdle").Device(tf::DEVICE_CPU), IdleKernel);

struct Key {
  std::string session;
  std::string node;
  tf::OpKernel* kernel = nullptr;
};

struct Share {
  int cpu = 0;
  size_t first = 0;
  size_t count = 0;
  Clock::time_point start;
  Clock::time_point end;
};

[[noreturn]] void Fail(const std::string& why) {
  std::cerr << "tensorflow_baseline: " << why << std::endl;
  std::_Exit(1);
}

void Store(tf::OpSegment& segment, tf::DeviceBase& device, Key& key) {
  tf::NodeDef definition;
  definition.set_name(key.node);
  definition.set_op("CachecoreIdle");
  segment.AddHold(key.session);
  absl::Status stored =
      segment.FindOrCreate(key.session, key.node, &key.kernel, [&](tf::OpKernel** kernel) {
        absl::Status made;
        *kernel = tf::CreateOpKernel(tf::DEVICE_CPU, &device, tf::cpu_allocator(), definition,
                                     TF_GRAPH_DEF_VERSION, &made)
                      .release();
        return made;
      });
  if (!stored.ok()) Fail(stored.ToString());
}

void Hit(tf::OpSegment& segment, const Key* keys, size_t count, size_t calls) {
  auto refuse = [](tf::OpKernel**) { return absl::InternalError("a timed call missed"); };
  for (size_t i = 0; calls > 0; --calls) {
    tf::OpKernel* kernel = nullptr;
    absl::Status found = segment.FindOrCreate(keys[i].session, keys[i].node, &kernel, refuse);
    if (!found.ok() || kernel != keys[i].kernel) Fail("a timed call did not find its kernel");
    if (++i == count) i = 0;
  }
}

void StayOn(int cpu) {
  cpu_set_t only;
  CPU_ZERO(&only);
  CPU_SET(cpu, &only);
  if (sched_setaffinity(0, sizeof only, &only) != 0) Fail("a thread could not take its CPU");
}

double Time(tf::OpSegment& segment, const std::vector<Key>& keys, std::vector<Share>& shares,
            size_t calls) {
  std::atomic<size_t> absent(shares.size());
  std::vector<std::thread> threads;
  for (Share& share : shares) {
    threads.emplace_back([&, mine = &share] {
      StayOn(mine->cpu);
      --absent;
      while (absent > 0) std::this_thread::yield();
      mine->start = Clock::now();
      Hit(segment, &keys[mine->first], mine->count, calls);
      mine->end = Clock::now();
    });
  }
  for (std::thread& thread : threads) thread.join();

  Clock::time_point start = Clock::time_point::max(), end = Clock::time_point::min();
  for (const Share& share : shares) {
    start = std::min(start, share.start);
    end = std::max(end, share.end);
  }
  return std::chrono::duration<double>(end - start).count();
}

}  // namespace

int main() {
  tf::DeviceBase device(tf::Env::Default());
  tf::OpSegment segment;

  size_t key_count = 0;
  std::cin >> key_count;
  std::vector<Key> keys(key_count);
  for (Key& key : keys) {
    std::cin >> key.session >> key.node;
    Store(segment, device, key);
  }

  for (size_t calls, threads; std::cin >> calls >> threads;) {
    std::vector<Share> shares(threads);
    for (Share& share : shares) {
      std::cin >> share.cpu >> share.first >> share.count;
      if (share.count == 0 || share.first + share.count > key_count) Fail("no such range of keys");
    }
    std::cout << Time(segment, keys, shares, calls) << std::endl;
  }
}
