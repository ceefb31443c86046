#include "coco/bindings.h"

#include <nanobind/stl/vector.h>

#include "coco/annotations.h"
#include "coco/masks.h"
#include "coco/picture_size.h"

namespace feedline {
namespace {

using Masks = nb::ndarray<uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;

nb::object as_bytes(std::vector<coco::Record>&& records) {
  auto* owned = new std::vector<coco::Record>(std::move(records));
  nb::capsule owner(owned, [](void* memory) noexcept { delete static_cast<std::vector<coco::Record>*>(memory); });
  owned->reserve(1);  // NumPy takes no null pointer
  return nb::ndarray<nb::numpy, uint8_t>(owned->data(), {owned->size() * sizeof(coco::Record)}, owner).cast();
}

nb::tuple parse_coco(Bytes text, bool with_masks, bool with_keypoints) {
  coco::File file;
  {
    Released released;
    file = coco::parse(text_in(text), with_masks, with_keypoints);
  }
  const auto slice = [](coco::Span span) { return nb::slice(span.start, span.end); };
  return nb::make_tuple(file.error_at, slice(file.images), slice(file.categories), as_bytes(std::move(file.records)),
                        as_array(std::move(file.masks)), as_array(std::move(file.keypoints)));
}

// Each of `outputs` gets the masks of the objects from its entry of `firsts` on.
void paint_masks(Vector<const int32_t> parts, Indices starts, Indices sizes, Indices firsts,
                 std::vector<Masks> outputs) {
  require(starts.size() == sizes.size() && firsts.size() == outputs.size(), "the sizes differ");
  Released released;
  coco::MaskPainter painter;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t count = outputs[i].shape(0), height = outputs[i].shape(1), width = outputs[i].shape(2);
    require(within(firsts(i), count, starts.size()) && height && width, "a picture is out of range");
    for (size_t n = 0; n < count; ++n) {
      const int64_t start = starts(firsts(i) + n), size = sizes(firsts(i) + n);
      uint8_t* const out = outputs[i].data() + n * height * width;
      require(within(start, size, parts.size()) && painter.paint(parts.data() + start, size, height, width, out),
              "a segmentation is out of range");
    }
  }
}

template <typename SizeOf>
nb::object each_size(size_t count, SizeOf size_of) {
  std::vector<int64_t> sides;
  {
    Released released;
    for (size_t i = 0; i < count; ++i) {
      const coco::PictureSize size = size_of(i);
      sides.insert(sides.end(), {size.height, size.width});
    }
  }
  return as_array(std::move(sides));
}

nb::object sizes_in_files(nb::bytes prefix, Bytes names, Indices ends, Indices chosen, bool upright) {
  require_in_range(chosen, ends.size());
  const std::string folder(prefix.c_str(), prefix.size());
  return each_size(chosen.size(), [&](size_t i) {
    const int64_t index = chosen(i);
    return coco::size_in_file(folder + std::string(text_in(names, index ? ends(index - 1) : 0, ends(index))), upright);
  });
}

nb::object sizes_in_bytes(std::vector<nb::bytes> files, bool upright) {
  std::vector<std::string_view> views;
  for (const nb::bytes& file : files) views.emplace_back(file.c_str(), file.size());
  return each_size(views.size(), [&](size_t i) { return coco::size_in_bytes(views[i], upright); });
}

}  // namespace

void bind_coco(nb::module_& module) {
  module.def("parse_coco", parse_coco);
  module.def("paint_masks", paint_masks);
  module.def("picture_sizes_in_files", sizes_in_files);
  module.def("picture_sizes_in_bytes", sizes_in_bytes);
}

}  // namespace feedline
