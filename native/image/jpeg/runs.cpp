#include "image/jpeg/runs.h"

namespace feedline::jpeg {
namespace {

// With more, a stream that enters its last block could get beyond the end of that.
constexpr int kStepsOfARefill = 3;

constexpr ValueEntry kNoEntries[kIndices] = {};

}  // namespace

// Every step stores a value, which saves a branch. Those that have none store a zero where one already is.
void RunDecoder::build_states() {
  for (int block = 0; block < frame_->blocks(); ++block) {
    const int first = block * kStatesOfABlock, next = (block + 1) % frame_->blocks();
    const auto set = [&](int begin, int end, const ValueEntry* entries, bool ends_block) {
      for (int number = first + begin; number < first + end; ++number) {
        states_.entries[number] = entries,
        states_.acts_as[number] = ends_block ? next * kStatesOfABlock : first + (number - first) % kInLongWord;
        states_.place[number] = kZigzag[63], states_.moves[number] = sizeof(Block) * ends_block;
      }
    };
    const ValueTable &dc = values_->dc(frame_->component_of(block)), &ac = values_->ac(frame_->component_of(block));
    const ValueEntry* after = values_->dc(frame_->component_of(next)).entries;
    set(0, 1, dc.entries, false);
    set(1, kFull, ac.entries, false);
    set(kFull, kDamage, after, true);
    set(kDamage, kEndOfBlock, kNoEntries, false);
    set(kEndOfBlock, kInLongWord, after, true);
    set(kInLongWord, kInLongWord + 1, dc.long_entries, false);
    set(kInLongWord + 1, kStatesOfABlock, ac.long_entries, false);
    std::copy_n(kZigzag.begin(), 63, states_.place + first + 1);
  }
}

inline void RunDecoder::store(Stream& stream, int16_t value) const {
  stream.block->at[states_.place[stream.state]] = value;
  stream.block = reinterpret_cast<Block*>(reinterpret_cast<char*>(stream.block) + states_.moves[stream.state]);
}

inline void RunDecoder::step(Stream& stream, uint64_t& bits) const {
  const ValueEntry& entry = states_.entries[stream.state][bits >> (64 - kIndexBits)];
  stream.bit += entry.bits;
  stream.state = states_.acts_as[stream.state] + entry.advance;
  store(stream, entry.take(bits));
}

inline bool RunDecoder::stands_still(const Stream& stream) const { return states_.entries[stream.state] == kNoEntries; }

// Until a stream stands still or reaches its last block. False if three steps have needed more bits than a refill has,
// which takes three of the largest values in a row.
bool RunDecoder::step_side_by_side() {
  Stream streams[kStreams];
  UNROLLED for (int i = 0; i < kStreams; ++i) streams[i] = streams_[i];
  const auto all_go_on = [&] {
    UNROLLED for (int i = 0; i < kStreams; ++i) {
      if (__builtin_expect(stands_still(streams[i]) || streams[i].block >= end_of(i) - 1, 0)) return false;
    }
    return true;
  };
  do {
    uint64_t bits[kStreams];
    UNROLLED for (int i = 0; i < kStreams; ++i) bits[i] = peek(data_, streams_[i].bit = streams[i].bit);
    UNROLLED for (int count = 0; count < kStepsOfARefill; ++count) {
      UNROLLED for (int i = 0; i < kStreams; ++i) step(streams[i], bits[i]), keep_order();
    }
    UNROLLED for (int i = 0; i < kStreams; ++i) {
      if (__builtin_expect(streams[i].bit - streams_[i].bit > kPeekedBits, 0)) return false;
    }
  } while (all_go_on());
  UNROLLED for (int i = 0; i < kStreams; ++i) streams_[i] = streams[i];
  return true;
}

// Step by step, so that the stream stops exactly at the end.
void RunDecoder::finish_block(Stream& given) const {
  Stream stream = given;
  while (stream.block == given.block && !stands_still(stream)) {
    uint64_t bits = peek(data_, stream.bit);
    step(stream, bits);
  }
  given = stream;
}

// False for damage.
bool RunDecoder::fill_a_buffer() {
  do {
    bool is_full = false;
    for (int i = 0; i < kStreams; ++i) {
      Stream& stream = streams_[i];
      if (stream.block == end_of(i) - 1) finish_block(stream);
      if (stands_still(stream)) return false;
      is_full |= stream.block == end_of(i);
    }
    if (is_full) return true;
  } while (step_side_by_side());
  return false;
}

// How many fit the buffer, within one row.
int64_t RunDecoder::next_mcus(const Run& run) const {
  const int64_t in_row = frame_->columns() - run.mcus.begin % frame_->columns();
  return std::min({run.mcus.size(), in_row, int64_t{kBufferedBlocks} / frame_->blocks()});
}

void RunDecoder::hand_over(Run& run, Block* end, Planes& planes) const {
  const int64_t count = next_mcus(run);
  Block* const first = end - count * frame_->blocks();
  int16_t predictors[] = {run.start.predictors[0], run.start.predictors[1], run.start.predictors[2]};
  frame_->undo_dc_differences(first, end, predictors);
  run.start = {0, {predictors[0], predictors[1], predictors[2]}};
  planes.add(run.mcus.begin, count, first);
  std::memset(first, 0, (end - first) * sizeof *first);
  run.mcus.begin += count;
}

bool RunDecoder::decode(const Frame& frame, const ScanBits& bits, const Values& values, std::vector<Run>& runs,
                        Planes& planes) {
  frame_ = &frame, values_ = &values, data_ = bits.data();
  build_states();
  std::memset(buffers_, 0, sizeof buffers_);
  Stream(&streams)[kStreams] = streams_;
  std::fill_n(streams, kStreams, Stream{});
  Run* current[kStreams] = {};
  for (auto next = runs.begin();;) {
    int busy = -1;
    for (int i = 0; i < kStreams; ++i) {
      if (current[i] && streams[i].block == end_of(i)) {
        if (streams[i].bit > current[i]->end_bit) return false;
        hand_over(*current[i], end_of(i), planes);
        if (!current[i]->mcus.size()) current[i] = nullptr;
      }
      if (!current[i] && next != runs.end()) current[i] = &*next++, streams[i] = {current[i]->start.bit, 0, end_of(i)};
      if (!current[i]) continue;
      if (streams[i].block == end_of(i)) streams[i].block -= frame.blocks() * next_mcus(*current[i]);
      busy = i;
    }
    if (busy < 0) return true;
    // One with no run left repeats the work of another, which spares a loop for each number of streams.
    for (int i = 0; i < kStreams; ++i) {
      if (!current[i])
        streams[i] = {streams[busy].bit, streams[busy].state, end_of(i) - (end_of(busy) - streams[busy].block)};
    }
    if (!compiled_for(set_, [this] { return fill_a_buffer(); })) return false;
  }
}

}  // namespace feedline::jpeg
