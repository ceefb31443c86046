#include "gather_bindings.h"

#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <numeric>

#include "gather.h"

namespace feedline {
namespace {

using Bounds = std::vector<size_t>;                                         // of the runs that go into each output
using Csr = std::tuple<Vector<uint8_t>, Vector<int32_t>, Vector<int32_t>>;  // values as bytes, indices, pointers

// Runs of one array's items.
class Runs {
 public:
  template <typename Array>
  Runs(const Array& items, size_t item_bytes, const Indices& starts, const Indices& counts)
      : items_(reinterpret_cast<const uint8_t*>(items.data())),
        item_bytes_(item_bytes),
        starts_(starts.data()),
        counts_(counts.data()),
        size_(starts.size()) {
    require(starts.size() == counts.size() && item_bytes, "the sizes differ");
    for (size_t i = 0, all = items.nbytes() / item_bytes; i < size_; ++i) {
      require(within(starts_[i], counts_[i], all), "a run is out of range");
    }
  }

  size_t bytes(size_t begin, size_t end) const {
    require(begin <= end && end <= size_, "a bound is out of range");
    return item_bytes_ * std::accumulate(counts_ + begin, counts_ + end, size_t{0});
  }
  size_t bytes() const { return bytes(0, size_); }

  void gather(size_t begin, size_t end, void* out, size_t out_bytes) const {
    require(bytes(begin, end) == out_bytes, "the sizes differ");
    gather_runs(items_, item_bytes_, starts_ + begin, counts_ + begin, end - begin, static_cast<uint8_t*>(out));
  }

 private:
  const uint8_t* const items_;
  const size_t item_bytes_;
  const int64_t *const starts_, *const counts_;
  const size_t size_;
};

// Each row of `out` takes an equal share of the indices.
void gather_rows(nb::ndarray<const uint8_t, nb::ndim<2>, nb::device::cpu> rows, Indices indices,
                 nb::ndarray<uint8_t, nb::ndim<2>, nb::device::cpu> out) {
  const size_t row_bytes = rows.shape(1);
  require(row_bytes && out.size() == indices.size() * row_bytes && out.shape(1) % row_bytes == 0, "the sizes differ");
  require((row_bytes == 1 || rows.stride(1) == 1) && (out.shape(1) <= 1 || out.stride(1) == 1),
          "the rows are not contiguous");
  require_in_range(indices, rows.shape(0));
  ReleasedIfLarge released(out.size() + 64 * indices.size());
  for (size_t i = 0, share = out.shape(1) / row_bytes; i < out.shape(0); ++i) {
    gather(rows.data(), rows.stride(0), row_bytes, indices.data() + i * share, share, out.data() + i * out.stride(0));
  }
}

void gather_parts(Bytes items, size_t item_bytes, Indices starts, Indices counts, const Bounds& bounds,
                  const std::vector<Vector<uint8_t>>& outs) {
  require(bounds.size() == outs.size() + 1, "the sizes differ");
  const Runs runs(items, item_bytes, starts, counts);
  ReleasedIfLarge released(runs.bytes());
  for (size_t i = 0; i < outs.size(); ++i) runs.gather(bounds[i], bounds[i + 1], outs[i].data(), outs[i].size());
}

// Turns the sizes of rows into pointers, and tells whether the indices ascend in each row.
bool finish_csr(const Vector<int32_t>& indices, const Vector<int32_t>& pointers) {
  int32_t *pointer = pointers.data(), *index = indices.data();
  int descents = pointer[0] = 0;
  for (size_t row = 1; row < pointers.size(); ++row) {
    require(within(pointer[row - 1], pointer[row], indices.size()), "a row is out of range");
    const int32_t begin = pointer[row - 1], end = pointer[row] += begin;
    for (int32_t i = begin + 1; i < end; ++i) descents |= index[i - 1] >= index[i];
  }
  return !descents;
}

std::vector<bool> gather_sparse(Bytes values, size_t item_bytes, Vector<const int32_t> indices,
                                Vector<const int32_t> row_sizes, Indices first_rows, Indices rows, Indices first_pairs,
                                Indices pairs, const Bounds& bounds, const std::vector<Csr>& outs) {
  require(bounds.size() == outs.size() + 1, "the sizes differ");
  const Runs of_values(values, item_bytes, first_pairs, pairs), of_indices(indices, 4, first_pairs, pairs);
  const Runs of_sizes(row_sizes, 4, first_rows, rows);
  std::vector<bool> ascending;
  ReleasedIfLarge released(8 * of_indices.bytes());
  for (size_t i = 0; i < outs.size(); ++i) {
    const auto& [out_values, out_indices, pointers] = outs[i];
    require(pointers.size() && out_indices.size() <= INT32_MAX, "the sizes differ");
    of_values.gather(bounds[i], bounds[i + 1], out_values.data(), out_values.nbytes());
    of_indices.gather(bounds[i], bounds[i + 1], out_indices.data(), out_indices.nbytes());
    of_sizes.gather(bounds[i], bounds[i + 1], pointers.data() + 1, pointers.nbytes() - 4);
    ascending.push_back(finish_csr(out_indices, pointers));
  }
  return ascending;
}

}  // namespace

void bind_gathers(nb::module_& module) {
  module.def("gather", gather_rows);
  module.def("gather_runs", [](Bytes items, size_t item_bytes, Indices starts, Indices counts, Vector<uint8_t> out) {
    gather_parts(items, item_bytes, starts, counts, {0, starts.size()}, {out});
  });
  module.def("gather_parts", gather_parts);
  module.def("gather_sparse", gather_sparse);
}

}  // namespace feedline
