// Hands Python's objects to an image job, and keeps them alive while it runs without the GIL.
#include "image/bindings.h"

#ifdef FEEDLINE_HAS_JPEG
#include "image/jpeg/source.h"
#endif
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "image/boxes.h"
#include "image/cntk_color.h"
#include "image/erase.h"
#include "image/job.h"
#include "image/png/source.h"
#include "image/step_bindings.h"
#include "image/webp.h"

namespace feedline {
namespace {

template <size_t kDimensions>
using Pixels = nb::ndarray<const uint8_t, nb::ndim<kDimensions>, nb::c_contig, nb::device::cpu>;
using Keys = nb::ndarray<const uint64_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using StopTuple = std::optional<std::tuple<size_t, Problem::Kind, std::string>>;

// The picture in the last three dimensions.
template <typename Array>
View view_of(const Array& array) {
  const int64_t* shape = array.shape_ptr() + array.ndim() - 3;
  require(shape[0] && shape[1] && shape[2], "a picture is empty");
  return {array.data(), {shape[1], shape[0]}, static_cast<int>(shape[2]), shape[1] * shape[2]};
}

std::string_view text_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

struct BoundJob : Job {
  std::vector<nb::ndarray<nb::ro>> arrays;
  std::vector<nb::bytes> strings;

  template <typename Array>
  const Array& keep(const Array& array) {
    arrays.emplace_back(array);
    return array;
  }

  void add_files(nb::bytes prefix, Vector<const uint8_t> names, Indices ends, Indices chosen) {
    require_in_range(chosen, ends.size());
    strings.push_back(prefix);
    const std::string_view all(reinterpret_cast<const char*>(keep(names).data()), names.size());
    for (size_t i = 0; i < chosen.size(); ++i) {
      const int64_t index = chosen.data()[i], begin = index ? ends.data()[index - 1] : 0;
      inputs.push_back(FilePath{text_of(prefix), all.substr(begin, ends.data()[index] - begin)});
    }
  }

  void add_encoded(std::vector<nb::bytes> items) {
    for (const nb::bytes& item : items) inputs.push_back(text_of(strings.emplace_back(item)));
  }

  void add_arrays(std::vector<Pixels<3>> items) {
    for (const Pixels<3>& item : items) inputs.push_back(view_of(keep(item)));
  }

  void add_rows(Pixels<4> block, Indices chosen) {
    require_in_range(chosen, block.shape(0));
    View view = view_of(keep(block));
    for (size_t i = 0; i < chosen.size(); ++i) {
      view.data = block.data() + chosen.data()[i] * view.size.height * view.stride;
      inputs.push_back(view);
    }
  }

  void add_view(BoundJob& view) {
    view.inputs.resize(inputs.size());
    views.push_back(&view);
  }

  // `out` has a row for each picture.
  void start(Keys step_keys, std::optional<nb::ndarray<uint8_t, nb::ndim<2>, nb::device::cpu>> out,
             std::array<int64_t, 3> shape) {
    require(step_keys.shape(0) == inputs.size() && step_keys.shape(1) == program.steps.size(), "the keys do not fit");
    keys = keep(step_keys).data();
    if (!out) return pictures.resize(inputs.size());
    const size_t bytes = shape[0] * shape[1] * shape[2] * program.item_bytes();
    require(out->shape(0) == inputs.size() && out->shape(1) == bytes && (bytes == 1 || out->stride(1) == 1),
            "the sizes differ");
    batch_stride = out->stride(0);
    batch = keep(*out).data();
    if (program.normalization) program.normalization->streamed = out->size() >= size_t{1} << 23;
    batch_size = {shape[1], shape[0]};
    batch_channels = static_cast<int>(shape[2]);
  }

  // Gives the memory away, as bytes, with the height, width and channels of the picture in it.
  nb::tuple take(size_t row) {
    Picture& picture = pictures.at(row);
    uint8_t* data = picture.memory.release();
    require(data, "the picture is not finished");
    nb::capsule owner(data, [](void* memory) noexcept { delete[] static_cast<uint8_t*>(memory); });
    const size_t bytes = picture.size.width * picture.size.height * picture.channels * program.item_bytes();
    return nb::make_tuple(nb::ndarray<nb::numpy, uint8_t>(data, {bytes}, owner), picture.size.height,
                          picture.size.width, picture.channels);
  }
};

void construct(BoundJob* memory, const std::vector<nb::object>& steps, int decoded_channels, bool exif, bool exact,
               Item item, bool masks, int64_t max_pixels, int64_t max_file_bytes, InstructionSet set,
               JpegDecoders jpeg_decoders) {
  require(set <= best_instruction_set(), "this CPU lacks the instruction set");
  Program program{steps_of(steps), {},  decoded_channels, exif, exact, masks, item, max_pixels,
                  max_file_bytes,  set, jpeg_decoders};
  (new (memory) BoundJob)->program = std::move(program);
}

void set_normalization(BoundJob& job, std::vector<float> scale, std::vector<float> shift, nb::bytes table, bool planar,
                       bool reversed, bool is_bfloat16) {
  const size_t item_bytes = scale.empty() ? 0 : table.size() / (256 * scale.size());
  require(shift.size() == scale.size() && (item_bytes == 1 || item_bytes == 2 || item_bytes == 4),
          "the table does not fit");
  const std::string_view items = text_of(table);
  job.program.normalization = {scale,
                               shift,
                               {items.begin(), items.end()},
                               static_cast<int>(item_bytes),
                               planar,
                               is_bfloat16,
                               planar && reversed};
}

// Each plane comes with its stride.
YuvFrame frame_of(const std::array<std::pair<Bytes, int64_t>, 3>& planes, int64_t width, int64_t height, int bits,
                  int shift_x, int shift_y, bool is_centred, bool is_full_range, float red_share, float blue_share) {
  require(width > 0 && height > 0 && bits >= 8 && bits <= 16 && (shift_x | shift_y) >> 1 == 0, "the frame is unfit");
  const Size size{width, height}, chroma{(width + shift_x) >> shift_x, (height + shift_y) >> shift_y};
  YuvFrame frame{{}, size, chroma, bits, shift_x, shift_y, is_centred, is_full_range, red_share, blue_share};
  for (size_t i = 0; i < planes.size(); ++i) {
    const auto& [data, stride] = planes[i];
    const auto [columns, rows] = i ? chroma : size;
    require(stride >= 0 && within((rows - 1) * stride, columns << (bits > 8), data.size()), "a plane is too small");
    frame.planes[i] = {data.data(), stride};
  }
  return frame;
}

StopTuple as_tuple(const std::optional<ImageWorker::Stop>& stop) {
  if (!stop) return {};
  return {{stop->row, stop->problem.kind, stop->problem.message}};
}

}  // namespace

void bind_images(nb::module_& module) {
  nb::dict libraries;
#ifdef FEEDLINE_HAS_JPEG
  constexpr int kVersion = LIBJPEG_TURBO_VERSION_NUMBER;
  libraries["jpeg"] =
      nb::str("libjpeg-turbo {}.{}.{}").format(kVersion / 1000000, kVersion / 1000 % 1000, kVersion % 1000);
#endif
#ifdef FEEDLINE_HAS_PNG
  libraries["png"] = PngSource::library();
#endif
#ifdef FEEDLINE_HAS_WEBP
  libraries["webp"] = WebPSource::library();
#endif
  module.attr("IMAGE_LIBRARIES") = libraries;

  nb::enum_<InstructionSet>(module, "InstructionSet")
      .value("PORTABLE", InstructionSet::kPortable)
      .value("AVX2", InstructionSet::kAvx2)
      .value("AVX512", InstructionSet::kAvx512);
  module.attr("BEST_INSTRUCTION_SET") = best_instruction_set();
  nb::enum_<JpegDecoders>(module, "JpegDecoders")
      .value("BOTH", JpegDecoders::kBoth)
      .value("OURS", JpegDecoders::kOurs)
      .value("LIBJPEG", JpegDecoders::kLibjpeg);

  bind_steps(module);

  module.def("erase",
             [](nb::handle given, uint64_t key, Vector<uint8_t> picture, std::array<int64_t, 3> shape, bool planar) {
               const Step step = step_of(given);
               require(std::holds_alternative<RandomErasing>(step), "the step does not erase");
               const size_t items = shape[0] * shape[1] * shape[2];
               require(items && (picture.size() == 2 * items || picture.size() == 4 * items), "the sizes differ");
               ReleasedIfLarge released(picture.size());
               erase(std::get<RandomErasing>(step), key,
                     {picture.data(),
                      {shape[1], shape[0]},
                      static_cast<int>(shape[2]),
                      static_cast<int>(picture.size() / items),
                      planar},
                     best_instruction_set());
             });

  // It changes the keys, the boxes and the points.
  module.def("move_annotations",
             [](const std::vector<nb::object>& steps, Vector<uint64_t> keys, int64_t height, int64_t width,
                nb::ndarray<double, nb::shape<-1, 4>, nb::c_contig, nb::device::cpu> boxes,
                nb::ndarray<double, nb::shape<-1, 3>, nb::c_contig, nb::device::cpu> points) {
               require(keys.size() == steps.size(), "the keys do not fit");
               try {
                 const Plan plan = move_annotations(steps_of(steps), keys.data(), {width, height},
                                                    {boxes.data(), boxes.shape(0), points.data(), points.shape(0)});
                 return std::tuple(plan.size().height, plan.size().width, plan.mirrored);
               } catch (const Problem& problem) {
                 throw nb::value_error(problem.message.c_str());
               }
             });

  module.def("jitter_color", [](nb::ndarray<float, nb::ndim<4>, nb::c_contig, nb::device::cpu> batch,
                                std::array<double, 3> radii, Vector<const uint64_t> keys) {
    require(keys.size() == batch.shape(0), "the keys do not fit");
    const size_t channels = batch.shape(1), plane = batch.shape(2) * batch.shape(3);
    Released released;
    for (size_t i = 0; i < keys.size(); ++i) {
      jitter_color(batch.data() + i * channels * plane, channels, plane, radii, keys.data()[i]);
    }
  });

  nb::enum_<Problem::Kind>(module, "Problem")
      .value("NOT_NATIVE", Problem::kNotNative)
      .value("DAMAGED", Problem::kDamaged)
      .value("UNFIT", Problem::kUnfit);

  nb::class_<SeekIndex>(module, "SeekIndex").def(nb::init<size_t>()).def_prop_ro("bytes", &SeekIndex::bytes);

  using nb::literals::operator""_a;
  nb::class_<BoundJob>(module, "ImageJob")
      .def("__init__", construct, "steps"_a, "decoded_channels"_a, "exif"_a, "exact"_a, "item"_a, "masks"_a,
           "max_pixels"_a, "max_file_bytes"_a, "instruction_set"_a, "jpeg_decoders"_a)
      .def("set_normalization", set_normalization)
      .def(
          "use_seek_index", [](BoundJob& job, SeekIndex& index) { job.seek_index = &index; }, nb::keep_alive<1, 2>())
      .def("add_files", &BoundJob::add_files)
      .def("add_encoded", &BoundJob::add_encoded)
      .def("add_arrays", &BoundJob::add_arrays)
      .def("add_rows", &BoundJob::add_rows)
      .def("add_frames", [](BoundJob& job, size_t count) { job.inputs.resize(job.inputs.size() + count); })
      .def("start", &BoundJob::start, "keys"_a, "out"_a.noconvert().none(), "shape"_a)
      .def("cancel", [](BoundJob& job) { job.next = job.inputs.size(); })
      .def("add_view", &BoundJob::add_view, nb::keep_alive<1, 2>())
      .def_rw("measures_only", &BoundJob::measures_only)
      .def("measures",
           [](BoundJob& job) {
             std::vector<int64_t> all;
             for (const Picture& one : job.pictures) {
               all.insert(all.end(), {one.size.height, one.size.width, one.bucket, one.channels});
             }
             return as_array(std::move(all));
           })
      .def("take", &BoundJob::take);

  module.def("jpeg_lacks_only_end", []([[maybe_unused]] nb::bytes file, [[maybe_unused]] int64_t max_pixels) {
#ifdef FEEDLINE_HAS_JPEG
    const std::string_view bytes(file.c_str(), file.size());
    Released released;
    return JpegSource::lacks_only_end_marker(bytes, max_pixels);
#else
    return false;
#endif
  });

  nb::class_<ImageWorker>(module, "ImageWorker")
      .def(nb::init<BoundJob&>(), nb::keep_alive<1, 2>())
      .def(
          "work", [](ImageWorker& worker) { return as_tuple(worker.work()); }, nb::call_guard<Released>())
      .def("work_on",
           [](ImageWorker& worker, size_t row, const Pixels<3>& picture, int orientation) {
             const View view = view_of(picture);
             Released released;
             return as_tuple(worker.work_on(row, view, orientation));
           })
      .def(
          "work_on",
          [](ImageWorker& worker, size_t row, const YuvFrame& frame, int orientation) {
            return as_tuple(worker.work_on(row, &frame, orientation));
          },
          nb::call_guard<Released>());

  nb::class_<YuvFrame>(module, "YuvFrame");
  module.def("yuv_frame", frame_of, nb::keep_alive<0, 1>());
}

}  // namespace feedline
