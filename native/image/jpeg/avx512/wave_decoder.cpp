#ifdef __x86_64__
#include "image/jpeg/avx512/wave_decoder.h"

#include <utility>

namespace feedline::jpeg {
namespace {

// In bits. A round takes about 40, and a stream needs longer to fall into step the more blocks an MCU has.
constexpr uint32_t kShortestWave = 3000, kLongestPiece = 24 * Wave::kMostRounds, kOverlapPerBlock = 320;

}  // namespace

bool WaveDecoder::start(const Frame& frame, const ScanBits& bits) {
  frame_ = &frame, end_ = bits.borders().back();
  wave_.start(reader_, end_);
  return reader_.start(frame, bits.data());
}

// A guess, which errs upwards, since one more wave costs more than a longer one.
uint32_t WaveDecoder::bits_needed() const {
  const int64_t whole = std::max<int64_t>(assembler_.blocks_started() - 1, 0), left = end_ - known_.bit;
  const int64_t blocks = frame_->columns() * frame_->rows() * frame_->blocks();
  const int64_t share = left * (assembler_.blocks_needed() - whole) / (blocks - whole);
  return std::min(share + share / 24 + 256, left);
}

void WaveDecoder::pass_on_held() { assembler_.add(held_, std::exchange(held_count_, 0), 0); }

// To that bit or just beyond. False at damage and at the end of the scan.
bool WaveDecoder::read_serially(uint32_t goal) {
  for (Place next = known_; next.bit < goal; known_ = next) {
    if (!reader_.read(next, held_[held_count_]) || next.bit > end_) return false;
    if (++held_count_ == kMostHeld) pass_on_held();
  }
  return true;
}

// Takes over a stream's tokens from the first place at which it is in step, if there is one.
bool WaveDecoder::join(int stream) {
  for (int round = wave_.first_round_from(stream, known_.bit); round < wave_.rounds(); ++round) {
    const Place guessed = wave_.place(stream, round);
    if (!read_serially(guessed.bit)) return false;
    if (!known_.is_in_step_with(guessed)) continue;
    const int end = wave_.end_of_sound_rounds(stream, round);
    const uint16_t lag = known_.passed - guessed.passed;
    pass_on_held();
    assembler_.add(wave_.tokens(stream, round), (end - round) * Wave::kStepsOfARound, lag);
    known_ = wave_.place(stream, end), known_.passed += lag;
    break;
  }
  return true;
}

[[gnu::flatten]] bool WaveDecoder::decode(Planes& planes) {
  assembler_.start(*frame_, planes);
  known_ = {}, held_count_ = 0;
  for (bool goes_on = true; goes_on && !assembler_.is_done(); pass_on_held()) {
    const uint32_t bits = bits_needed();
    if (bits < kShortestWave) {
      goes_on = read_serially(known_.bit + bits + 1);
      continue;
    }
    const uint32_t waves = 1 + bits / (Wave::kStreams * kLongestPiece), piece = bits / waves / Wave::kStreams;
    wave_.read(known_, piece, std::min<uint32_t>(kOverlapPerBlock * frame_->blocks(), piece));
    for (int stream = 0; goes_on && stream < Wave::kStreams && !assembler_.is_done(); ++stream) goes_on = join(stream);
  }
  // No block starts after the last one of the scan, or in damage that follows the last wanted.
  Token next_dc{static_cast<uint16_t>(known_.passed + 1), 0};
  if (known_.passed % 64 == 0) assembler_.add(&next_dc, 1, 0);
  return assembler_.is_done();
}

}  // namespace feedline::jpeg
#endif
