// Smooths rows of numbers on C++ threads, which share their Gaussian kernels in a NativeCache.

#include <cachecore.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <future>
#include <memory>
#include <stdexcept>
#include <vector>

namespace py = pybind11;
using Row = std::vector<double>;

enum { BAD_SIGMA = 1 };

// An exception must not pass through cachecore, so a builder turns it into a code.
static int build_kernel(const void* key, size_t, void*, cc_built* out) noexcept try {
    double sigma = *static_cast<const double*>(key);
    if (!(sigma > 0 && sigma <= 1e6)) return BAD_SIGMA;
    auto weights = std::make_unique<Row>();  // By distance from the middle.
    for (int i = 0; i <= 4 * sigma; i++) weights->push_back(std::exp(-0.5 * std::pow(i / sigma, 2)));
    out->bytes = weights->size() * sizeof(double);
    out->pointer = weights.release();
    out->destroy = [](void* pointer) { delete static_cast<Row*>(pointer); };
    return 0;
} catch (const std::bad_alloc&) {
    return CC_NO_MEMORY;
}

// Keeps a kernel pinned for as long as it lives.
class Kernel {
  public:
    Kernel(cc_native* cache, double sigma) : cache_(cache) {
        int code = cc_get_or_build(cache, &sigma, sizeof sigma, build_kernel, nullptr, &ref_);
        if (code == BAD_SIGMA) throw std::invalid_argument("sigma must be above 0 and at most 1e6");
        if (code == CC_CLOSED) throw std::runtime_error("the cache of kernels is closed");
        if (code != 0) throw std::bad_alloc();
    }
    Kernel(const Kernel&) = delete;
    Kernel& operator=(const Kernel&) = delete;
    ~Kernel() { cc_unref(cache_, ref_); }

    Row apply(const Row& row) const {
        const Row& weights = *static_cast<const Row*>(cc_pointer(ref_));
        Row smooth(row.size());
        for (size_t i = 0; i < row.size(); i++) {
            double sum = 0, total = 0;
            size_t end = std::min(row.size(), i + weights.size());
            for (size_t j = i - std::min(i, weights.size() - 1); j < end; j++) {
                double weight = weights[j < i ? i - j : j - i];
                sum += weight * row[j];
                total += weight;
            }
            smooth[i] = sum / total;
        }
        return smooth;
    }

  private:
    cc_native* cache_;
    cc_ref* ref_;
};

static std::vector<Row> smooth(py::handle kernels, std::vector<Row> rows, Row sigmas) {
    cc_native* cache = cc_native_of(kernels.ptr());
    if (!cache) throw py::error_already_set();
    if (rows.size() != sigmas.size()) throw std::invalid_argument("give one sigma for each row");
    py::gil_scoped_release unlocked;
    std::vector<std::future<void>> threads;
    for (size_t first = 0, count = 4; first < count; first++) {
        threads.push_back(std::async(std::launch::async, [&, first, count] {
            for (size_t i = first; i < rows.size(); i += count) {
                rows[i] = Kernel(cache, sigmas[i]).apply(rows[i]);
            }
        }));
    }
    for (auto& thread : threads) thread.get();
    return rows;
}

PYBIND11_MODULE(smoothing, module, py::mod_gil_not_used()) {
    if (cachecore_import() != 0) throw py::error_already_set();
    module.def("smooth", smooth, py::arg("kernels"), py::arg("rows"), py::arg("sigmas"),
               "Smooths each row with its own sigma. `kernels` is a NativeCache for this alone.");
}
