#include "image/job.h"

#include "image/erase.h"
#include "image/file.h"
#ifdef FEEDLINE_HAS_JPEG
#include "image/jpeg/source.h"
#endif
#include "image/png/source.h"
#include "image/webp.h"

namespace feedline {
namespace {

// Reads all of another source once, at one scale.
class WholeSource final : public PixelSource {
 public:
  WholeSource(PixelSource& source, Size size, int shrink)
      : shrink_(shrink),
        whole_(
            source.read({{0, (size.width + shrink - 1) / shrink}, {0, (size.height + shrink - 1) / shrink}}, shrink)) {}
  int max_shrink() const override { return shrink_; }
  View read(const Region& region, int) override { return whole_.part(region); }

 private:
  const int shrink_;
  const View whole_;
};

int channels_after(const Operation& operation, int channels) {
  const auto* colours = std::get_if<Recolor>(&operation);
  return colours && colours->kind == Recolor::kGray && colours->amount ? static_cast<int>(colours->amount) : channels;
}

uint8_t* result_memory(Job& job, size_t row, Size size, int channels) {
  if (job.batch) {
    if (size == job.batch_size && channels == job.batch_channels) return job.batch + row * job.batch_stride;
    throw Problem{Problem::kUnfit, "its shape differs from that of the other pictures in the batch"};
  }
  job.pictures[row].channels = channels;
  return job.pictures[row].memory.reserve(size.width * size.height * channels * job.program.item_bytes());
}

}  // namespace

constexpr int64_t kSmallPicture = 8192;  // in bytes: worth fetching whole while the one before it is worked on

std::optional<ImageWorker::Stop> ImageWorker::work() {
  for (size_t row; (row = job_.next++) < job_.inputs.size();) {
    if (const auto* next = row + 1 < job_.inputs.size() ? std::get_if<View>(&job_.inputs[row + 1]) : nullptr) {
      if (const int64_t bytes = next->size.height * next->stride; bytes <= kSmallPicture) prefetch(next->data, bytes);
    }
    if (auto stop = work_on(row, job_.inputs[row])) return stop;
  }
  return {};
}

std::optional<ImageWorker::Stop> ImageWorker::work_on(size_t row, const Input& input, int orientation) {
  try {
    if (const auto* view = std::get_if<View>(&input)) {
      MemorySource source(*view);
      transform(row, source, view->size, view->channels, orientation);
    } else if (const auto* frame = std::get_if<const YuvFrame*>(&input)) {
      YuvSource source(**frame, job_.program.instruction_set, pixels_);
      transform(row, source, (*frame)->size, 3, orientation);
    } else if (const auto* path = std::get_if<FilePath>(&input)) {
      decode(row, read_picture_file(std::string(path->prefix).append(path->rest), job_.program.max_file_bytes, file_));
    } else {
      decode(row, std::get<std::string_view>(input));
    }
  } catch (Problem& problem) {
    return Stop{row, std::move(problem)};
  }
  return {};
}

void ImageWorker::decode([[maybe_unused]] size_t row, [[maybe_unused]] std::string_view bytes) {
  [[maybe_unused]] const Program& program = job_.program;
  [[maybe_unused]] const Format format = format_of(bytes);
  [[maybe_unused]] const auto transform_from = [&](auto&& source) {
    source.open(bytes, program.max_pixels);
    check_pixels(source.size(), Problem::kDamaged, "its header claims ");
    const int channels = std::max(program.decoded_channels, 1);
    transform(row, source, source.size(), channels, program.exif ? source.orientation() : 1);
  };
  if (!program.decoded_channels && format != Format::kPng) throw Problem{Problem::kNotNative, {}};
#ifdef FEEDLINE_HAS_JPEG
  if (format == Format::kJpeg) {
    if (!jpeg_ && program.jpeg_decoders != JpegDecoders::kLibjpeg)
      jpeg_.reset(new JpegScratch(program.instruction_set));
    JpegSource source(program.decoded_channels, program.exact, pixels_, jpeg_.get(), job_.seek_index);
    transform_from(source);
    if (program.jpeg_decoders != JpegDecoders::kOurs || !source.has_used_libjpeg()) return;
    throw Problem{Problem::kUnfit, "it was left to libjpeg"};
  }
#endif
#ifdef FEEDLINE_HAS_PNG
  if (format == Format::kPng) {
    return transform_from(
        PngSource(program.decoded_channels, program.instruction_set, unpacked_, pixels_, job_.measures_only));
  }
#endif
#ifdef FEEDLINE_HAS_WEBP
  if (format == Format::kWebP) return transform_from(WebPSource(program.decoded_channels, pixels_));
#endif
  throw Problem{Problem::kNotNative, {}};
}

void ImageWorker::check_pixels(Size size, Problem::Kind kind, const char* subject) const {
  if (size.width <= job_.program.max_pixels / size.height) return;
  throw Problem{kind, subject + size.text() + " pixels, over the limit of " + std::to_string(job_.program.max_pixels)};
}

void ImageWorker::transform(size_t row, PixelSource& source, Size size, int channels, int orientation) {
  const Plan first = plan_for(job_, row, size, channels, orientation);
  if (job_.views.empty()) return render(job_, row, first, source, channels);
  std::vector<Plan> plans;
  int shrink = shrink_for(std::get<Pass>(first.operations[0]), source.max_shrink());
  for (const Job* view : job_.views) {
    plans.push_back(plan_for(*view, row, size, channels, orientation));
    shrink = shrink_for(std::get<Pass>(plans.back().operations[0]), shrink);
  }
  WholeSource whole(source, size, shrink);
  render(job_, row, first, whole, channels);
  for (size_t i = 0; i < plans.size(); ++i) render(*job_.views[i], row, plans[i], whole, channels);
}

Plan ImageWorker::plan_for(const Job& job, size_t row, Size size, int channels, int orientation) const {
  const Program& program = job.program;
  Plan plan = plan_of(size, orientation, program.steps, job.keys + row * program.steps.size(), program.masks);
  for (const Operation& operation : plan.operations) {
    if (const auto* pass = std::get_if<Pass>(&operation))
      check_pixels(pass->last().size(), Problem::kUnfit, "the result would have ");
  }
  for (const Step& step : program.steps) {
    if (changes_colour(step) && !program.masks && channels != 1 && channels != 3) {
      throw Problem{Problem::kUnfit, "a change of colour needs 1 channel or 3, not " + std::to_string(channels)};
    }
  }
  return plan;
}

void ImageWorker::render(Job& job, size_t row, const Plan& plan, PixelSource& source, int channels) {
  const Program& program = job.program;
  if (!job.batch) job.pictures[row].size = plan.size(), job.pictures[row].bucket = plan.bucket;
  if (job.measures_only) {
    for (const Operation& operation : plan.operations) channels = channels_after(operation, channels);
    job.pictures[row].channels = channels;
    return;
  }
  View latest{nullptr, {}, channels};
  for (size_t i = 0; i + 1 < plan.operations.size(); ++i) latest = carry_out(plan.operations[i], latest, source);

  const Normalization* how = program.normalization ? &*program.normalization : nullptr;
  if (how && static_cast<size_t>(latest.channels) > how->scale.size()) {
    throw Problem{Problem::kUnfit, "it has more channels than the other pictures"};
  }
  const Pass& last = std::get<Pass>(plan.operations.back());
  uint8_t* result = result_memory(job, row, plan.size(), latest.channels);
  MemorySource earlier(latest);
  renderer_.render(last, latest.data ? earlier : source, {result, latest.channels, how});
  for (const auto [step, key] : plan.of_normalized) {
    if (how)
      erase(*step, key, {result, plan.size(), latest.channels, how->item_bytes, how->planar, how->is_bfloat16},
            program.instruction_set);
  }
}

// `input` has no data before the first operation, which reads `source`.
View ImageWorker::carry_out(const Operation& operation, const View& input, PixelSource& source) {
  const auto* pass = std::get_if<Pass>(&operation);
  const auto* colours = std::get_if<Recolor>(&operation);
  if (pass && input.data && pass->shows_all_of(input.size)) return input;
  if (const auto* erasure = std::get_if<Erasure>(&operation)) {
    erase(*erasure->step, erasure->key, {const_cast<uint8_t*>(input.data), input.size, input.channels, 1, false},
          job_.program.instruction_set);
    return input;
  }
  const auto* warped = std::get_if<Warp>(&operation);
  const auto* extension = std::get_if<Extension>(&operation);
  const Size size = pass ? pass->last().size() : warped ? warped->size : extension ? extension->size : input.size;
  const int channels = channels_after(operation, input.channels);
  std::swap(between_[0], between_[1]);
  uint8_t* out = between_[0].reserve(size.width * size.height * channels);
  if (MemorySource earlier(input); pass) {
    renderer_.render(*pass, input.data ? earlier : source, {out, channels, nullptr});
  } else if (colours) {
    recolor(*colours, input, out, job_.program.instruction_set);
  } else if (warped) {
    warp(*warped, input, job_.program.item, out, job_.program.instruction_set);
  } else if (extension) {
    extend(*extension, input, out);
  } else {
    blur(std::get<Blur>(operation), input, out, job_.program.instruction_set);
  }
  return {out, size, channels, size.width * channels};
}

}  // namespace feedline
