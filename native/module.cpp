// feedline._native. Its Python signatures are in src/feedline/_native.pyi.
#include "arrays.h"
#include "ctf/bindings.h"
#include "gather.h"
#include "image/bindings.h"
#include "lists.h"
#include "permute.h"
#include "random.h"
#include "records/bindings.h"

using namespace feedline;

NB_MODULE(_native, module) {
  // Daemon threads of the user's may hold our objects when the interpreter ends.
  nb::set_leak_warnings(false);
  module.attr("VERSION") = FEEDLINE_VERSION;

  module.def("address", [](Vector<const uint8_t> bytes) { return reinterpret_cast<uintptr_t>(bytes.data()); });

  module.def("mix", &mix);

  module.def("mix_each", [](Vector<const uint64_t> values, uint64_t offset, Vector<uint64_t> out) {
    require(values.size() == out.size(), "the sizes differ");
    for (size_t i = 0; i < out.size(); ++i) out.data()[i] = mix(values.data()[i] + offset);
  });

  module.def("fisher_yates", [](uint64_t key, Vector<int32_t> order) {
    Released released;
    fisher_yates(key, order.data(), order.size());
  });

  module.def("keyed_bijection", [](uint64_t key, int64_t size, Indices positions, Vector<int64_t> out) {
    require(positions.size() == out.size(), "the sizes differ");
    require_in_range(positions, size);
    Released released;
    for (size_t i = 0; i < out.size(); ++i) out.data()[i] = keyed_bijection(key, size, positions.data()[i]);
  });

  // Each row of `out` takes an equal share of the indices.
  module.def("gather", [](nb::ndarray<const uint8_t, nb::ndim<2>, nb::device::cpu> rows, Indices indices,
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
  });

  module.def("gather_runs",
             [](Vector<const uint8_t> items, size_t item_bytes, Indices starts, Indices counts, Vector<uint8_t> out) {
               require_runs(items.size(), item_bytes, starts, counts, out.size());
               ReleasedIfLarge released(out.size());
               gather_runs(items.data(), item_bytes, starts.data(), counts.data(), starts.size(), out.data());
             });

  // Fills the three arrays of a CSR matrix, and tells whether the indices ascend in each of its rows.
  module.def("gather_sparse", [](Vector<const uint8_t> values, size_t item_bytes, Vector<const int32_t> indices,
                                 Vector<const int32_t> row_sizes, Indices first_rows, Indices rows, Indices first_pairs,
                                 Indices pairs, Vector<uint8_t> out_values, Vector<int32_t> out_indices,
                                 Vector<int32_t> pointers) {
    require(pointers.size() && out_indices.size() <= INT32_MAX, "the sizes differ");
    require_runs(values.size(), item_bytes, first_pairs, pairs, out_values.size());
    require_runs(indices.size(), 1, first_pairs, pairs, out_indices.size());
    require_runs(row_sizes.size(), 1, first_rows, rows, pointers.size() - 1);
    ReleasedIfLarge released(4 * (out_values.size() + out_indices.nbytes()));
    const auto gather_integers = [](const int32_t* from, const Indices& starts, const Indices& counts, int32_t* to) {
      gather_runs(reinterpret_cast<const uint8_t*>(from), sizeof *to, starts.data(), counts.data(), starts.size(),
                  reinterpret_cast<uint8_t*>(to));
    };
    gather_runs(values.data(), item_bytes, first_pairs.data(), pairs.data(), pairs.size(), out_values.data());
    gather_integers(indices.data(), first_pairs, pairs, out_indices.data());
    gather_integers(row_sizes.data(), first_rows, rows, pointers.data() + 1);
    int32_t *pointer = pointers.data(), *index = out_indices.data();
    int descents = pointer[0] = 0;
    for (size_t row = 1; row < pointers.size(); ++row) {
      require(within(pointer[row - 1], pointer[row], out_indices.size()), "a row is out of range");
      const int32_t begin = pointer[row - 1], end = pointer[row] += begin;
      for (int32_t i = begin + 1; i < end; ++i) descents |= index[i - 1] >= index[i];
    }
    return !descents;
  });

  bind_lists(module);
  bind_spans(module);
  bind_packed_rows(module);
  bind_record_formats(module);
  bind_ctf(module);
  bind_images(module);
}
