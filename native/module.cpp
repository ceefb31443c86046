// feedline._native. Its Python signatures are in src/feedline/_native.pyi.
#include "arrays.h"
#include "ctf/bindings.h"
#include "gather.h"
#include "image/bindings.h"
#include "permute.h"
#include "random.h"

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
    nb::gil_scoped_release released;
    fisher_yates(key, order.data(), order.size());
  });

  module.def("keyed_bijection", [](uint64_t key, int64_t size, Indices positions, Vector<int64_t> out) {
    require(positions.size() == out.size(), "the sizes differ");
    require_in_range(positions, size);
    nb::gil_scoped_release released;
    for (size_t i = 0; i < out.size(); ++i) out.data()[i] = keyed_bijection(key, size, positions.data()[i]);
  });

  module.def("gather",
             [](nb::ndarray<const uint8_t, nb::ndim<2>, nb::device::cpu> rows, Indices indices, Vector<uint8_t> out) {
               const size_t row_bytes = rows.shape(1);
               require(out.size() == indices.size() * row_bytes, "the sizes differ");
               require(row_bytes <= 1 || rows.stride(1) == 1, "the rows are not contiguous");
               require_in_range(indices, rows.shape(0));
               if (row_bytes == 0) return;
               nb::gil_scoped_release released;
               gather(rows.data(), rows.stride(0), row_bytes, indices.data(), indices.size(), out.data());
             });

  module.def("gather_runs", [](Vector<const uint8_t> items, size_t item_bytes, Indices starts, Indices counts,
                               Vector<uint8_t> out) {
    require(starts.size() == counts.size() && item_bytes, "the sizes differ");
    size_t total = 0;
    for (size_t i = 0; i < starts.size(); total += counts.data()[i++]) {
      require(within(starts.data()[i], counts.data()[i], items.size() / item_bytes), "a run is out of range");
    }
    require(total * item_bytes == out.size(), "the sizes differ");
    nb::gil_scoped_release released;
    gather_runs(items.data(), item_bytes, starts.data(), counts.data(), starts.size(), out.data());
  });

  bind_ctf(module);
  bind_images(module);
}
