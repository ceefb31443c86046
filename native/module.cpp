// feedline._native. Its Python signatures are in src/feedline/_native.pyi.
#include "arrays.h"
#include "audio/bindings.h"
#include "coco/bindings.h"
#include "ctf/bindings.h"
#include "gather_bindings.h"
#include "image/bindings.h"
#include "lists.h"
#include "pack.h"
#include "permute.h"
#include "random.h"
#include "records/bindings.h"
#include "tables/bindings.h"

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

  bind_gathers(module);
  bind_lists(module);
  bind_packing(module);
  bind_spans(module);
  bind_leaves(module);
  bind_ids(module);
  bind_record_formats(module);
  bind_coco(module);
  bind_ctf(module);
  bind_images(module);
  bind_audio(module);
}
