#include "image/jpeg/walker.h"

#include <functional>
#include <numeric>

namespace feedline::jpeg {
namespace {

// In bits. Each stretch costs a few joins, and the last one may go further than is needed.
constexpr int64_t kShortestStretch = 1 << 12, kCertainStretch = 1 << 16, kLongestStretch = 1 << 19;
constexpr int kStepsOfARefill = 3;  // two leaps take 44 bits at most, which leaves an index for the third
constexpr int kLeastRefills = 8, kMostRefills = 1024;  // between two looks at how far the streams are
static_assert(kMostRefills * 9 <= ScanBits::kPadding, "three steps and damage take 67 bits at most");
// Every step takes a bit, and starts one block at most.
constexpr size_t kRoomForOverrun = 2 * kStepsOfARefill * kLeastRefills;

constexpr Leap kNoLeaps[kIndices] = {};

}  // namespace

void Walker::start(const Frame& frame, const ScanBits& bits, const Values& values, int64_t mcu, SeekPoint point,
                   int64_t last) {
  frame_ = &frame, values_ = &values, data_ = bits.data(), end_ = bits.borders().back(), mcu_ = mcu, last_ = last;
  for (int i = 0; i < 3; ++i) predictors_[i] = point.predictors[i];
  const size_t room = kLongestStretch + kStreams * kRoomForOverrun;
  next_ = starts_ = reinterpret_cast<uint32_t*>(memory_.reserve(3 * room * sizeof *starts_));
  *next_ = point.bit;
  starts_end_ = next_ + 1;
  period_ = 0;
}

void Walker::build_states() {
  period_ = 1;  // a stream could never find its number within the MCU from tables that are all the same
  for (int i = 0; i < frame_->components; ++i) {
    if (values_->owner(i) != i) continue;
    leaps_[i].build(frame_->dc[frame_->component[i].dc_table], frame_->ac[frame_->component[i].ac_table]);
    if (i) period_ = frame_->blocks();
  }
  const auto leaps_of = [&](int block) { return &leaps_[values_->owner(frame_->component_of(block))]; };
  for (int block = 0; block < period_; ++block) {
    const int first = block * kStatesOfABlock, next = (block + 1) % period_;
    const auto goes_on = [&](int begin, int end, const Leap* leaps) {
      for (int number = first + begin; number < first + end; ++number) {
        states_.leaps[number] = leaps, states_.acts_as[number] = first + (number - first) % kInLongWord,
        states_.keeps_bytes[number] = 0;
      }
    };
    const auto starts = [&](int begin, int end, int started) {
      for (int number = first + begin; number < first + end; ++number) {
        states_.leaps[number] = leaps_of(started)->first, states_.acts_as[number] = started * kStatesOfABlock;
        states_.keeps_bytes[number] = sizeof *starts_;
      }
    };
    starts(0, 1, block);
    goes_on(1, kFull - Leaps::kLongest, leaps_of(block)->several);
    goes_on(kFull - Leaps::kLongest, kFull, leaps_of(block)->single);
    starts(kFull, kDamage, next);
    goes_on(kDamage, kEndOfBlock, kNoLeaps);
    starts(kEndOfBlock, kInLongWord, next);
    goes_on(kInLongWord, kInLongWord + 1, leaps_of(block)->long_dc);
    goes_on(kInLongWord + 1, kStatesOfABlock, leaps_of(block)->long_ac);
  }
}

// Every step writes its bit, but only the start of a block keeps it.
inline void Walker::step(Stream& stream, uint64_t& bits) const {
  *stream.out = static_cast<uint32_t>(stream.bit);
  stream.out = reinterpret_cast<uint32_t*>(reinterpret_cast<char*>(stream.out) + states_.keeps_bytes[stream.state]);
  const Leap& leap = states_.leaps[stream.state][bits >> (64 - kIndexBits)];
  const uint64_t length = leap.bits;
  stream.state = states_.acts_as[stream.state] + leap.advance;
  bits <<= length;
  stream.bit += length;
}

inline bool Walker::stands_still(const Stream& stream) const { return states_.leaps[stream.state] == kNoLeaps; }

// It may be that of a wrong guess, so its block is only marked and ended.
void Walker::pass_damage(Stream& stream) const {
  if (!stands_still(stream)) return;
  stream.out[-1] |= kDamaged;
  stream.bit += 1;
  stream.state = stream.state / kStatesOfABlock * kStatesOfABlock + kFull;
}

void Walker::enter_next_block(Stream& stream) const {
  stream.bit = std::min<uint64_t>(stream.bit, end_);
  for (const uint32_t* before = stream.out; stream.out == before;) {
    uint64_t bits = peek(data_, stream.bit);
    step(stream, bits);
    pass_damage(stream);
  }
}

// Until the refills are used up or a stream stands still.
void Walker::step_side_by_side() {
  Stream streams[kStreams];
  UNROLLED for (int i = 0; i < kStreams; ++i) streams[i] = streams_[i];
  const auto all_go_on = [&] {
    UNROLLED for (int i = 0; i < kStreams; ++i) {
      if (__builtin_expect(stands_still(streams[i]), 0)) return false;
    }
    return true;
  };
  do {
    uint64_t bits[kStreams];
    UNROLLED for (int i = 0; i < kStreams; ++i) bits[i] = peek(data_, streams[i].bit);
    UNROLLED for (int count = 0; count < kStepsOfARefill; ++count) {
      UNROLLED for (int i = 0; i < kStreams; ++i) step(streams[i], bits[i]), keep_order();
    }
  } while (--refills_left_ && all_go_on());
  UNROLLED for (int i = 0; i < kStreams; ++i) streams_[i] = streams[i];
}

// Until each stream has passed its piece. One that is there early goes on, which saves serial steps at its join.
void Walker::walk_pieces(uint64_t piece) {
  const uint64_t from = streams_[0].bit;
  for (uint64_t refills = 0, lag = piece + 1; lag && refills * kStepsOfARefill <= piece / 2;) {
    refills += refills_left_ = std::clamp<int64_t>(lag / 64, kLeastRefills, kMostRefills);
    while (refills_left_ > 0) {
      compiled_for(set_, [this] { step_side_by_side(); });
      for (Stream& stream : streams_) pass_damage(stream);
    }
    lag = 0;
    for (int i = 0; i < kStreams; ++i) {
      streams_[i].bit = std::min<uint64_t>(streams_[i].bit, end_);
      lag = std::max<int64_t>(lag, from + (i + 1) * piece - streams_[i].bit);
    }
  }
}

// Goes on block by block until it meets the guessed walk, and then takes over the rest of that.
void Walker::join(Stream& known, const uint32_t* guessed, const Stream& after, uint64_t limit) const {
  for (const uint32_t* candidate = guessed;; enter_next_block(known)) {
    uint32_t* const latest = known.out - 1;
    const uint32_t bit = *latest & ~kDamaged;
    while (candidate < after.out && (*candidate & ~kDamaged) < bit) ++candidate;
    if (candidate == after.out || bit >= limit) return;
    if ((*candidate & ~kDamaged) == bit && (candidate - guessed) % period_ == (latest - starts_) % period_) {
      known = {after.bit, after.state, std::copy<const uint32_t*>(candidate, after.out, latest)};
      return;
    }
  }
}

// Finds the blocks of at least one more MCU, and about as many as will be asked for.
void Walker::walk_on() {
  if (!period_) compiled_for(set_, [&] { build_states(); });
  const uint64_t from = *next_ & ~kDamaged;
  int64_t stretch = (end_ - from) * (last_ - mcu_) / (frame_->columns() * frame_->rows() - mcu_);
  stretch = std::clamp(stretch > kCertainStretch ? stretch - stretch / 8 : stretch, kShortestStretch, kLongestStretch);
  const uint64_t piece = std::min<uint64_t>(stretch, end_ - from) / kStreams, room = piece + kRoomForOverrun;

  const auto out_of = [&](int i) { return i ? starts_ + (2 * kStreams + i) * room : starts_; };
  for (int i = 0; i < kStreams; ++i) streams_[i] = {from + i * piece, 0, out_of(i)};
  walk_pieces(piece);
  Stream known = streams_[0];
  for (int i = 1; i < kStreams; ++i) join(known, out_of(i), streams_[i], from + kStreams * piece);
  while (known.out - starts_ <= frame_->blocks()) enter_next_block(known);
  next_ = starts_, starts_end_ = known.out;
}

// A DC coefficient is stored as its difference from the one before it, so all of them must be added up.
bool Walker::pass(int64_t mcus) {
  const int luma_blocks = frame_->across * frame_->down;
  const uint32_t* start = next_;
  if (std::accumulate(start, start + mcus * frame_->blocks(), 0u, std::bit_or()) & kDamaged) return false;
  uint32_t advances = 0;
  const auto difference = [&, data = data_](const ValueTable& table) {
    return table.value(peek(data, *start++), advances);
  };
  const bool has_chroma = frame_->components > 1;
  const ValueTable &luma = values_->dc(0), &blue = values_->dc(has_chroma), &red = values_->dc(2 * has_chroma);
  uint32_t sums[3] = {};
  for (int64_t left = mcus; left; --left) {
    for (int i = 0; i < luma_blocks; ++i) sums[0] += difference(luma);
    if (has_chroma) sums[1] += difference(blue), sums[2] += difference(red);
  }
  for (int i = 0; i < 3; ++i) predictors_[i] = static_cast<int16_t>(predictors_[i] + sums[i]);
  next_ += mcus * frame_->blocks(), mcu_ += mcus;
  return advances == 1 && (*next_ & ~kDamaged) < end_;
}

std::optional<SeekPoint> Walker::point_at(int64_t mcu) {
  while (mcu_ < mcu) {
    const int64_t found = (starts_end_ - next_ - 1) / frame_->blocks();
    if (!found) walk_on();
    if (found && !compiled_for(set_, [&] { return pass(std::min(found, mcu - mcu_)); })) return {};
  }
  return SeekPoint{*next_ & ~kDamaged, {predictors_[0], predictors_[1], predictors_[2]}};
}

}  // namespace feedline::jpeg
