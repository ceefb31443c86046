#include "image/jpeg/baseline.h"

#ifdef __x86_64__
#include "image/jpeg/avx512/wave_decoder.h"
#endif

namespace feedline::jpeg {
namespace {

// Crops start near the left edge, so more points than this would cost memory and gain little.
constexpr int64_t kColumnsPerPoint = 64;

}  // namespace

// Each that has a wanted MCU is a run, from its start to the last of those.
void BaselineDecoder::add_restart_intervals(const Frame& frame, const Region& wanted) {
  const int64_t length = frame.restart_interval;
  for (int64_t row = wanted.y.begin; row < wanted.y.end; ++row) {
    const Span mcus{row * frame.columns() + wanted.x.begin, row * frame.columns() + wanted.x.end};
    for (int64_t interval = mcus.begin / length; interval * length < mcus.end; ++interval) {
      if (runs_.empty() || runs_.back().mcus.begin != interval * length) {
        runs_.push_back({{bits_.borders()[interval], {}}, bits_.borders()[interval + 1], {interval * length}});
      }
      runs_.back().mcus.end = std::min((interval + 1) * length, mcus.end);
    }
  }
}

// Each row is a run. It starts at the nearest known point, or else at the very MCU, which the walker finds. `points`,
// if given, gets the ones passed.
bool BaselineDecoder::add_rows(const Frame& frame, const Region& wanted, std::vector<SeekPoint>* points) {
  const int64_t columns = frame.columns(), points_per_row = (columns + kColumnsPerPoint - 1) / kColumnsPerPoint;
  const auto mcu_of = [&](int64_t point) {
    return point / points_per_row * columns + point % points_per_row * kColumnsPerPoint;
  };
  const int64_t known = points ? points->size() : 0;
  walker_.start(frame, bits_, values_, known ? mcu_of(known - 1) : 0, known ? points->back() : SeekPoint{},
                (wanted.y.end - 1) * columns + wanted.x.begin);
  for (int64_t row = wanted.y.begin; row < wanted.y.end; ++row) {
    const int64_t nearest = row * points_per_row + wanted.x.begin / kColumnsPerPoint;
    while (points && static_cast<int64_t>(points->size()) <= nearest) {
      const auto point = walker_.point_at(mcu_of(points->size()));
      if (!point) return false;
      points->push_back(*point);
    }
    const int64_t first = nearest < known ? mcu_of(nearest) : row * columns + wanted.x.begin;
    const auto start = nearest < known ? (*points)[nearest] : walker_.point_at(first);
    if (!start) return false;
    runs_.push_back({*start, bits_.borders().back(), {first, row * columns + wanted.x.end}});
  }
  return true;
}

bool BaselineDecoder::add_rows_with(SeekIndex& index, const Frame& frame, std::string_view file, const Region& wanted) {
  const SeekIndex::Key key = SeekIndex::key_of(file);
  points_.clear();
  index.find(key, points_);
  const size_t known = points_.size();
  if (!add_rows(frame, wanted, &points_)) return false;
  if (points_.size() > known) index.keep(key, points_);
  return true;
}

// None if the CPU or the codes do not suit. Waves pass over blocks so fast that a seek index would gain little.
std::optional<bool> BaselineDecoder::decode_in_waves([[maybe_unused]] const Frame& frame,
                                                     [[maybe_unused]] Planes& planes) {
#ifdef __x86_64__
  if (set_ < InstructionSet::kAvx512) return {};
  if (!waves_) waves_.reset(new WaveDecoder);
  if (waves_->start(frame, bits_)) return waves_->decode(planes);
#endif
  return {};
}

bool BaselineDecoder::decode(const Frame& frame, std::string_view file, std::string_view scan, SeekIndex* index,
                             Planes& planes) {
  const int64_t length = frame.restart_interval, mcus = frame.columns() * frame.rows();
  const size_t intervals = length ? (mcus + length - 1) / length : 1;
  if (!bits_.read(scan) || scan.substr(0, 2) != kEndMarker || bits_.borders().size() != intervals + 1) return false;
  if (const auto is_sound = intervals == 1 ? decode_in_waves(frame, planes) : std::nullopt) return *is_sound;
  if (!compiled_for(set_, [&] { return values_.build(frame); })) return false;
  runs_.clear();
  const Region& wanted = planes.wanted();
  if (intervals > 1) {
    add_restart_intervals(frame, wanted);
  } else if (!(index ? add_rows_with(*index, frame, file, wanted) : add_rows(frame, wanted, nullptr))) {
    return false;
  }
  return decoder_.decode(frame, bits_, values_, runs_, planes);
}

}  // namespace feedline::jpeg
